"""`plan`: what a run would take and could catch, with no call to a model."""

from gate.core.policy import MetricKey
from gate.core.run import Baseline, Prompt
from gate.reports.command_results import AutoPlan, Plan, PlanRow
from gate.run.job import read_baseline
from gate.run.selection import Selection, select
from gate.settings.config import Settings
from gate.settings.resolve import system_prompt
from gate.stats import power
from gate.stats.table import PairedLabels
from gate.suites.sample import planned
from gate.verdict.headroom import headroom, suggest_limits
from gate.verdict.policy import ResolvedPolicy
from gate.verdict.ruled_out import must_rule_out

USUAL_LIMITS = (20, 40, 60, 100)
REPLY_TOKENS, VERDICT_TOKENS, FRAME_TOKENS = 600, 80, 130


def _tokens(text: str) -> int:
    plain = len(text.encode("ascii", "ignore"))
    return round(plain / 4 + (len(text) - plain) / 2)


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
        f"Tokens: a reply has {min(REPLY_TOKENS, settings.config.target.max_tokens)} and a verdict {VERDICT_TOKENS}; "
        "a token is 4 Latin or 2 Bengali characters. Thinking models use more.",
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


def _auto(settings: Settings, selection: Selection, baseline: Baseline | None, whole: PlanRow) -> AutoPlan:
    rules, expected = ResolvedPolicy(0, settings.config.gate.margin, 0), 0.0
    for table in _tables(selection, planned(selection.instances, None), baseline):
        rates = [(*_noise(table, key, baseline), rules.margin_of(table.suite, key)) for key in must_rule_out(table)]
        expected += power.expected_share([rate for rate in rates if rate[0]], table.instances) * len(table.records)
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
    config, prompts = settings.config, planned(selection.instances, limit)
    count, reply = len(prompts), min(REPLY_TOKENS, config.target.max_tokens)
    asked = sum(_tokens(prompt.text) for prompt in prompts)
    rubric = {name: _tokens(each.text) for name, each in selection.rubrics.items()}
    tokens = {
        "target_input": asked + count * _tokens(system_prompt(settings) or ""),
        "target_output": count * reply,
        "judge_input": asked + sum(rubric[prompt.record.suite] + reply + FRAME_TOKENS for prompt in prompts),
        "judge_output": count * VERDICT_TOKENS,
    }
    prices = {"target": config.target.price, "judge": config.judge.price}
    costs = [price.of(tokens[f"{role}_input"], tokens[f"{role}_output"]) for role, price in prices.items() if price]
    tables = _tables(selection, prompts, baseline)
    flips = baseline.info.flip_rates if baseline else {}
    tests = sum(len(table.suite.headline) for table in tables)
    rooms = {f"{t.suite.name}.{name}": headroom(t, name, flips) for t in tables for name in t.suite.headline}
    return PlanRow(
        limit=limit,
        chosen=chosen,
        instances=sum(table.instances for table in tables),
        prompts=count,
        calls={"target": count, "judge": count},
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


def _tables(selection: Selection, prompts: list[Prompt], baseline: Baseline | None) -> list[PairedLabels]:
    """The sample, beside the baseline's labels."""
    records, runs = [prompt.record for prompt in prompts], baseline.runs if baseline else ()
    return [
        PairedLabels(s, [r for r in records if r.suite == s.name], runs) for s in (e.suite for e in selection.loaded)
    ]
