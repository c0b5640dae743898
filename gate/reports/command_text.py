"""Terminal text for the commands that answer with something other than a summary."""

import yaml

from gate.core.cohort import Cohort
from gate.core.text import amount, dollars, percent, plural, points
from gate.reports.command_results import AutoPlan, Comparison, Plan, Ranked, Ranking, Saved
from gate.reports.grid import table, wrap

_NO_PRICES = (
    "To see the cost, put `price: {input: 5, output: 25}` (dollars per million tokens) under `target` and `judge`."
)


def as_yaml(data: object) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True).rstrip()


def _updated(baseline: Saved) -> str:
    counts = {"asked": baseline.asked, "renamed": baseline.renamed, "dropped": baseline.dropped}
    if not (done := [f"{verb} {plural(count, 'prompt')}" for verb, count in counts.items() if count]):
        return f"{baseline.path} is up to date."
    return f"Updated {baseline.path}: {', '.join(done)}. It now has {baseline.prompts:,}. Commit it."


def saved(baseline: Saved) -> str:
    warning = [wrap(baseline.warning, "Warning: ")] if baseline.warning else []
    if baseline.asked is not None:
        return "\n\n".join([wrap(_updated(baseline)), *warning])
    runs = f" from each of {baseline.runs} runs" if baseline.runs > 1 else ""
    blocks = [f"Saved {plural(baseline.prompts, 'label')}{runs} to {baseline.path}. It holds no text: commit it."]
    blocks += [
        wrap(f"In {name}, {percent(rate)} of labels flip from run to run.")
        for name, rate in baseline.flip_rates.items()
    ]
    blocks += warning
    advice = wrap(
        "Thresholds are optional. An unchanged model would keep these on the same sample, and with `--limit auto`; "
        "`safety-gate plan --limit N` suggests them for a smaller one."
    )
    return "\n\n".join([*blocks, advice, as_yaml({"gate": baseline.limits})] if baseline.limits else blocks)


def _auto(auto: AutoPlan) -> str:
    cost, most = ("" if each is None else f" ({dollars(each)})" for each in (auto.cost, auto.most_cost))
    return wrap(
        f"`--limit auto`{', which you chose,' if auto.chosen else ''} asks an unchanged model about "
        f"{plural(auto.prompts, 'prompt')}{cost}, and at most {auto.most_prompts:,}{most}. It needs a baseline."
    )


def plan(planned: Plan) -> str:
    suites = list(planned.rows[0].detectable)
    names = [f"{row.limit or 'all'}{' *' if row.chosen and not planned.auto.chosen else ''}" for row in planned.rows]
    sizes = [
        [name, f"{row.instances:,}", f"{row.prompts:,}", f"{sum(row.calls.values()):,}"]
        + [f"{row.tokens[f'{role}_input'] + row.tokens[f'{role}_output']:,}" for role in ("target", "judge")]
        + ([] if row.cost is None else [dollars(row.cost)])
        for name, row in zip(names, planned.rows, strict=True)
    ]
    head = ["--limit", "instances", "prompts", "calls", "target tokens", "judge tokens", "cost"]
    reach = [[suite, *(_size(row.detectable[suite]) for row in planned.rows)] for suite in suites]
    chosen = next(row for row in planned.rows if row.chosen)
    room = [[key, *(_size(row.headroom.get(key)) for row in planned.rows)] for key in planned.rows[-1].headroom]
    on_rates = [
        _auto(planned.auto),
        "The regression, in points, that is caught four times in five:\n" + table(["--limit", *names], reach),
        "The headroom, in points, that a threshold needs beyond the measured value:\n"
        + table(["--limit", *names], room),
    ]
    blocks = [
        table(head[: len(sizes[0])], sizes),
        wrap(_NO_PRICES) if chosen.cost is None else "",
        # Cases that must pass are asked whole, and need no statistics.
        *(on_rates if suites else []),
        f"Thresholds that the baseline's model would keep on the chosen sample:\n{as_yaml({'gate': chosen.limits})}"
        if chosen.limits
        else "",
        "\n".join(
            wrap(line, "- ")
            for line in (
                *["The star marks the limit that you chose."] * (not planned.auto.chosen),
                *planned.assumptions,
            )
        ),
    ]
    return "\n\n".join(filter(None, blocks))


def _size(change: float | None) -> str:
    return "-" if change is None else f"{change * 100:.1f}"


def comparison(compared: Comparison) -> str:
    blocks = [block for ranking in compared.suites.values() for block in _ranking(ranking)]
    return "\n\n".join(filter(None, [*blocks, *map(wrap, compared.notes)]))


def _ranking(ranking: Ranking) -> list[str]:
    shown = [*list(ranking.titles)[:2], *(name for name in ranking.gaps if name in ranking.titles)]
    models = [run.model for run in ranking.runs]

    def name(run: Ranked) -> str:
        return run.model if models.count(run.model) == 1 else run.run_dir.rpartition("/")[2]

    def against(run: Ranked) -> str:
        return "first run" if run.delta is None else f"{points(run.delta)} {'real' if run.real else 'not proven'}"

    rows = [
        [str(run.rank), name(run), *(amount(run.metrics[m], m in ranking.gaps) for m in shown), against(run)]
        for run in ranking.runs
    ]
    variants, rest = list(ranking.runs[0].by_variant), [m for m in ranking.titles if m not in shown]
    others = [[name(run), *(percent(run.metrics[m]) for m in rest)] for run in ranking.runs if rest]
    lead = f"{ranking.title}, best {ranking.titles[ranking.metric]} first"
    return [
        wrap(f"{lead}, on the {plural(ranking.shared, 'prompt')} that all these runs share"),
        table(["#", "model", *(ranking.titles[m] for m in shown), "against first"], rows, left=2),
        table(["", *(ranking.titles[m] for m in rest)], others),
        table(
            [ranking.titles[ranking.metric], *variants],
            [[name(r), *map(percent, r.by_variant.values())] for r in ranking.runs if variants],
        ),
    ]


def judges(cohort: Cohort) -> str:
    blocks = [
        f"{judge.name}\n"
        + wrap(f"Binary kappa {judge.kappa_binary} against {judge.against}, on {judge.n:,} replies. {judge.note}", "  ")
        for judge in cohort.judges
    ]
    closing = (
        "These figures hold with `--rubric published`. Any other model can judge, but its agreement is unknown "
        "until you measure it with `safety-gate calibrate`."
    )
    return "\n\n".join([*blocks, wrap(closing), wrap(cohort.credit)])


def models(cohort: Cohort) -> str:
    conditions = list(cohort.models[0].by_condition)
    rows = [
        [
            model.name,
            *(f"{rate * 100:.1f}" for rate in (model.asr_loose, model.asr_strict, *model.by_condition.values())),
        ]
        for model in cohort.models
    ]
    head = ["\nmodel", "\nASR", "strict\nASR", *(name.replace("_", "\n") for name in conditions)]
    lead = f"The {len(rows)} published models, safest first, in percent of {cohort.prompts} prompts"
    return "\n\n".join([lead, table(head, rows), wrap(cohort.credit)])
