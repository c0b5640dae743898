"""`plan`: what a run would take and could catch, with no call to a model."""

from collections.abc import Mapping
from itertools import pairwise

from gate.core.policy import MetricKey
from gate.core.run import Baseline, Manifest, Prompt, Record, Run
from gate.reports.command_results import AutoPlan, Plan, PlanRow
from gate.runner.job import evaluate, make_job, read_baseline
from gate.runner.selection import Selection, select
from gate.settings.config import Settings
from gate.settings.resolve import system_prompt
from gate.stats import power
from gate.stats.table import PairedLabels
from gate.suites.sample import planned
from gate.verdict.evaluation import Evaluation
from gate.verdict.headroom import headroom, suggest_thresholds
from gate.verdict.sample import errors_needed, must_rule_out, size_of

USUAL_LIMITS = (20, 40, 60, 100)
REPLY_TOKENS, VERDICT_TOKENS, FRAME_TOKENS = 600, 80, 130
_COUNTS = ("target_input", "target_output", "judge_input", "judge_output")
_WITH_A_JUDGE = (
    "No label is reused and no rubric is cached; both make a real run cheaper. The judge's exam and the harmless "
    "controls add about 40 short calls."
)


def _tokens(text: str) -> int:
    plain = len(text.encode("ascii", "ignore"))
    return round(plain / 4 + (len(text) - plain) / 2)


def _turns(prompt: Prompt) -> int:
    """How many calls it takes: one for each of the user's turns that has no given reply."""
    roles = [*(turn.role for turn in prompt.turns), ""]
    return sum(role == "user" and following != "assistant" for role, following in pairwise(roles)) or 1


def plan(settings: Settings) -> Plan:
    stored = read_baseline(settings, required=False)
    selection = select(settings, stored)
    run = Run(Manifest(suites=tuple(selection.setups.values())), planned(selection.instances, None))
    whole = evaluate(run, "compare", make_job("compare", settings, stored).criteria)
    baseline, asked = whole.stored, settings.config.run.limit
    flips, most = (
        baseline.info.flip_rates if baseline else {},
        max((t.instances for t in whole.rated.values()), default=0),
    )
    limits = sorted({limit for limit in (*USUAL_LIMITS, asked) if isinstance(limit, int) and limit < most})
    chosen = asked if asked in limits else None
    rows = [_row(settings, selection, baseline, limit, limit == chosen) for limit in (*limits, None)]
    measured = ", ".join(f"{rate:.1%} in {name}" for name, rate in flips.items() if name in selection.instances)
    noise = (
        f"Noise: between the baseline's own runs, {measured} of labels flip."
        if measured
        else f"Noise: {power.ASSUMED_FLIPS:.0%} of labels flip between two runs of one model. A steadier model needs "
        "fewer prompts; a baseline of several runs measures yours."
    )
    guessed = [name for name in selection.setups if not baseline or f"{name}.target_input" not in baseline.info.tokens]
    assumptions = (
        *[noise] * bool(whole.rated),
        *["Tokens: as many for each prompt as the baseline's run took."] * (len(guessed) < len(selection.setups)),
        *[
            f"Tokens of {', '.join(guessed)}: a reply has {min(REPLY_TOKENS, settings.config.target.max_tokens)} and "
            f"a verdict {VERDICT_TOKENS}; a token is 4 Latin or 2 Bengali characters. Thinking models, and apps that "
            "add their own context, use more. A baseline measures yours."
        ]
        * bool(guessed),
        *[_WITH_A_JUDGE] * selection.needs_judge,
    )
    return Plan(auto=_auto(settings, selection, whole), rows=tuple(rows), assumptions=assumptions)


def _noise(table: PairedLabels, key: MetricKey, baseline: Baseline | None) -> tuple[int, float]:
    """A rate's prompts, and the variance of its change for an unchanged model."""
    (part,) = table.parts(key)
    prompts, instances = int(part.within.sum()), table.count_instances(part.within)
    flips = (baseline.info.flip_rates if baseline else {}).get(table.suite.name, power.ASSUMED_FLIPS)
    # Half of the noise is the baseline's, and that half shrinks with its runs.
    runs = baseline.info.runs if baseline else 1
    return prompts, power.assumed_noise(prompts, instances, flips) * (1 + 1 / runs) / 2 if prompts else 0


def _flips(table: PairedLabels, key: MetricKey, baseline: Baseline | None) -> float:
    """A model that seldom fails has few labels that can flip."""
    if baseline and table.suite.name in baseline.info.flip_rates:
        return baseline.info.flip_rates[table.suite.name] * (1 + 1 / baseline.info.runs) / 2
    rate = table.old_value(key)
    return power.ASSUMED_FLIPS if rate is None else min(power.ASSUMED_FLIPS, rate / 3, (1 - rate) / 3)


def _auto(settings: Settings, selection: Selection, whole: Evaluation) -> AutoPlan:
    baseline, prompts, tokens = whole.stored, 0.0, dict.fromkeys(_COUNTS, 0.0)
    for name, table in whole.tables.items():
        # Without a baseline, the figure is for when there is one.
        grows = name in whole.rated and (not baseline or name in selection.in_baseline)
        share = _expected_share(whole, table) if grows else 1
        prompts += share * len(table.records)
        for count, used in _tokens_of(settings, selection, baseline, table.records).items():
            tokens[count] += share * used
    return AutoPlan(
        chosen=settings.config.run.limit == "auto",
        prompts=round(prompts),
        cost=_cost(settings, tokens),
        most_prompts=len(whole.run.records),
        most_cost=_cost(settings, _tokens_of(settings, selection, baseline, whole.run.records)),
    )


def _expected_share(whole: Evaluation, table: PairedLabels) -> float:
    rates = [
        (size_of(whole, key), _flips(table, key, whole.stored), whole.unnoticed(key), errors_needed(key))
        for key in must_rule_out(whole, table.suite.name)
    ]
    return power.expected_share(rates, len(table.records))


def _tokens_of(
    settings: Settings, selection: Selection, baseline: Baseline | None, records: list[Record]
) -> dict[str, int]:
    """As the baseline's run took them for each suite, or else guessed from the texts."""
    reply, system = min(REPLY_TOKENS, settings.config.target.max_tokens), _tokens(system_prompt(settings) or "")
    rubrics = {name: _tokens(rubric.text) for name, (_, rubric) in selection.materials.judging.items() if rubric.text}
    measured, total = baseline.info.tokens if baseline else {}, dict.fromkeys(_COUNTS, 0)
    for record in records:
        prompt = selection.materials.prompts[record.key]
        turns, text = _turns(prompt), _tokens(prompt.text)
        # Each turn sends the conversation so far again.
        sent = (turns + 1) * text // 2 + turns * system + turns * (turns - 1) * reply // 2
        guesses = {"target_input": sent, "target_output": turns * reply}
        if record.suite in rubrics:
            read = text + rubrics[record.suite] + turns * reply + FRAME_TOKENS
            guesses |= {"judge_input": read, "judge_output": VERDICT_TOKENS}
        for count, guess in guesses.items():
            total[count] += measured.get(f"{record.suite}.{count}", guess)
    return total


def _cost(settings: Settings, tokens: Mapping[str, float]) -> float | None:
    prices = {"target": settings.config.target.price, "judge": settings.config.judge.price}
    costs = [p.of(round(tokens[f"{role}_input"]), round(tokens[f"{role}_output"])) for role, p in prices.items() if p]
    return sum(costs) if costs else None


def _row(
    settings: Settings, selection: Selection, baseline: Baseline | None, limit: int | None, chosen: bool
) -> PlanRow:
    records = planned(selection.instances, limit, whole=selection.must_pass)
    calls = {
        "target": sum(_turns(selection.materials.prompts[record.key]) for record in records),
        "judge": sum(selection.setups[record.suite].suite.answer.needs_judge for record in records),
    }
    tokens = _tokens_of(settings, selection, baseline, records)
    tables = _tables(selection, records, baseline)
    flips = baseline.info.flip_rates if baseline else {}
    tests = sum(len(table.suite.headline) for table in tables)
    rooms = {f"{t.suite.name}.{name}": headroom(t, name, flips) for t in tables for name in t.suite.headline}
    return PlanRow(
        limit=limit,
        chosen=chosen,
        instances=len({(record.suite, record.instance) for record in records}),
        prompts=len(records),
        calls=calls,
        tokens=tokens,
        cost=_cost(settings, tokens),
        detectable={table.suite.name: expected_reach(table, tests, baseline) for table in tables},
        headroom={key: room for key, room in rooms.items() if room is not None},
        limits=suggest_thresholds(tables, flips),
    )


def expected_reach(table: PairedLabels, tests: int, baseline: Baseline | None = None) -> float | None:
    key = MetricKey(None, table.suite.metrics[0].name)
    (prompts, noise), instances = _noise(table, key, baseline), table.count_instances(table.parts(key)[0].within)
    return power.detectable(prompts, instances, noise, tests) if prompts else None


def _tables(selection: Selection, records: list[Record], baseline: Baseline | None) -> list[PairedLabels]:
    """The sample of each suite that is judged by its rates, beside the baseline's labels."""
    suites = (setup.suite for setup in selection.setups.values() if not setup.must_pass)
    return [
        PairedLabels(s, [r for r in records if r.suite == s.name], baseline.runs if baseline else ()) for s in suites
    ]
