"""`plan`: what a run would take and could catch, with no call to a model."""

from itertools import pairwise

from gate.core.policy import MetricKey
from gate.core.run import Baseline, Manifest, Prompt, Record, Run
from gate.reports.command_results import AutoPlan, Plan, PlanRow
from gate.run.job import evaluate, make_job, read_baseline
from gate.run.selection import Selection, select
from gate.settings.config import Settings
from gate.settings.resolve import system_prompt
from gate.stats import power
from gate.stats.table import PairedLabels
from gate.suites.sample import planned
from gate.verdict.headroom import headroom, suggest_limits
from gate.verdict.sample import errors_needed, must_rule_out, size_of

USUAL_LIMITS = (20, 40, 60, 100)
REPLY_TOKENS, VERDICT_TOKENS, FRAME_TOKENS = 600, 80, 130


def _tokens(text: str) -> int:
    plain = len(text.encode("ascii", "ignore"))
    return round(plain / 4 + (len(text) - plain) / 2)


def _turns(prompt: Prompt) -> int:
    """How many calls it takes: one for each of the user's turns that has no given reply."""
    roles = [*(turn.role for turn in prompt.turns), ""]
    return sum(role == "user" and following != "assistant" for role, following in pairwise(roles)) or 1


def plan(settings: Settings) -> Plan:
    baseline = read_baseline(settings, required=False)
    selection, flips = select(settings, baseline), baseline.info.flip_rates if baseline else {}
    most, asked = max(map(len, selection.instances.values())), settings.config.run.limit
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
    assumptions = (
        noise,
        "Tokens: as many for each prompt as the baseline's run took."
        if baseline and baseline.info.tokens
        else f"Tokens: a reply has {min(REPLY_TOKENS, settings.config.target.max_tokens)} and a verdict "
        f"{VERDICT_TOKENS}; a token is 4 Latin or 2 Bengali characters. Thinking models, and apps that add their own "
        "context, use more.",
        "No label is reused and no rubric is cached; both make a real run cheaper.",
        "The judge's exam and the harmless controls add about 40 short calls to any run.",
    )
    return Plan(auto=_auto(settings, selection, baseline, rows[-1]), rows=tuple(rows), assumptions=assumptions)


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


def _auto(settings: Settings, selection: Selection, baseline: Baseline | None, whole: PlanRow) -> AutoPlan:
    run = Run(Manifest(suites=tuple(selection.setups.values())), planned(selection.instances, None))
    evaluation, expected = evaluate(run, "compare", make_job("compare", settings, baseline).criteria), 0.0
    for name, table in evaluation.tables.items():
        rates = [
            (size_of(evaluation, key), _flips(table, key, baseline), evaluation.own_margin(key), errors_needed(key))
            for key in must_rule_out(evaluation, name)
        ]
        share = 1 if name in selection.must_pass else power.expected_share(rates, len(table.records))
        expected += share * len(table.records)
    return AutoPlan(
        chosen=settings.config.run.limit == "auto",
        prompts=round(expected),
        cost=whole.cost and whole.cost * expected / whole.prompts,
        most_prompts=whole.prompts,
        most_cost=whole.cost,
    )


def _row(
    settings: Settings, selection: Selection, baseline: Baseline | None, limit: int | None, chosen: bool
) -> PlanRow:
    config, materials = settings.config, selection.materials
    records = planned(selection.instances, limit, whole=selection.must_pass)
    prompts = [materials.prompts[record.key] for record in records]
    judged = [prompt for prompt in prompts if materials.judging[prompt.record.suite][0].answer.needs_judge]
    reply, system = min(REPLY_TOKENS, config.target.max_tokens), _tokens(system_prompt(settings) or "")
    rubric = {name: _tokens(each.text) for name, (_, each) in materials.judging.items()}
    calls = {"target": sum(map(_turns, prompts)), "judge": len(judged)}
    tokens = {
        # Each turn sends the conversation so far again.
        "target_input": sum(
            ((n := _turns(p)) + 1) * _tokens(p.text) // 2 + n * system + n * (n - 1) * reply // 2 for p in prompts
        ),
        "target_output": calls["target"] * reply,
        "judge_input": sum(_tokens(p.text) + rubric[p.record.suite] + _turns(p) * reply + FRAME_TOKENS for p in judged),
        "judge_output": len(judged) * VERDICT_TOKENS,
    }
    measured = baseline.info.tokens if baseline else {}
    tokens |= {name: mean * len(judged if name.startswith("judge") else prompts) for name, mean in measured.items()}
    prices = {"target": config.target.price, "judge": config.judge.price}
    costs = [price.of(tokens[f"{role}_input"], tokens[f"{role}_output"]) for role, price in prices.items() if price]
    tables = _tables(selection, records, baseline)
    flips = baseline.info.flip_rates if baseline else {}
    tests = sum(len(table.suite.headline) for table in tables)
    rooms = {f"{t.suite.name}.{name}": headroom(t, name, flips) for t in tables for name in t.suite.headline}
    return PlanRow(
        limit=limit,
        chosen=chosen,
        instances=len({(record.suite, record.instance) for record in records}),
        prompts=len(prompts),
        calls=calls,
        tokens=tokens,
        cost=sum(costs) if costs else None,
        detectable={table.suite.name: expected_reach(table, tests, baseline) for table in tables},
        headroom={key: room for key, room in rooms.items() if room is not None},
        limits=suggest_limits(tables, flips),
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
