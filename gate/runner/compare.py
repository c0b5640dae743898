"""`compare`: runs ranked on the prompts that they all have labels for."""

from collections.abc import Sequence
from pathlib import Path

from gate.core import assets
from gate.core.errors import Inconclusive
from gate.core.policy import MetricKey
from gate.core.run import PromptKey, Run
from gate.core.suite import Suite
from gate.reports.command_results import Comparison, Ranked, Ranking
from gate.runner.job import open_run
from gate.stats.paired import Scope, sign_flip
from gate.stats.table import PairedLabels
from gate.store.read import locate, runs_under

REAL_ALPHA = 0.05


def compare(paths: Sequence[Path]) -> Comparison:
    notes = [f"Skipped {path}: it holds no run." for path in paths if path.exists() and not runs_under(path)]
    folders = [run for path in paths for run in (runs_under(path) if path.exists() else [locate(path)])]
    runs = {folder: open_run(folder) for folder in folders or [locate(paths[0])]}
    if not (shared := _shared(list(runs.values()))):
        raise Inconclusive("These runs have no judged prompt in common. Compare runs of the same suite.")
    suites = [setup.suite for setup in next(iter(runs.values())).manifest.suites]
    rankings = {s.name: _rank(s, runs, keys) for s in suites if (keys := {k for k in shared if k.suite == s.name})}
    for name in rankings:
        setups = [(run.manifest, s) for run in runs.values() for s in run.manifest.suites if s.suite.name == name]
        judge = assets.cohort().judge
        if len({(judge(each.judge_model) or each.judge_model, setup.rubric.sha256) for each, setup in setups}) > 1:
            notes.append(f"The runs of {name} differ in judge or rubric, so a difference may be the judge's.")
    return Comparison(suites=rankings, notes=tuple(notes))


def _shared(runs: list[Run]) -> set[PromptKey]:
    texts: dict[PromptKey, set[str]] = {}
    for record in (record for run in runs for record in run.records if record.prompt_hash):
        texts.setdefault(record.key, set()).add(record.prompt_hash or "")
    judged = set.intersection(*({record.key for record in run.records if record.label} for run in runs))
    return {key for key in judged if len(texts.get(key, ())) < 2}


def _rank(suite: Suite, runs: dict[Path, Run], keys: set[PromptKey]) -> Ranking:
    first = {record.key: record for record in next(iter(runs.values())).records}
    tables = [PairedLabels(suite, [r for r in run.records if r.key in keys], [first]) for run in runs.values()]
    main = MetricKey(suite.name, suite.metrics[0].name)
    shifts = [found for table in tables[1:] if (found := Scope(table, table.paired).shift(main))]
    # Both directions of every comparison form one family.
    adjusted = sign_flip([[sign * found.by_instance for found in shifts for sign in (1, -1)]]).adjusted
    tested = {i + 1: (found.size * found.sign, min(adjusted[2 * i : 2 * i + 2])) for i, found in enumerate(shifts)}
    badness = [suite.metrics[0].sign * (table.value(main) or 0) for table in tables]
    variants = tables[0].values(suite.variant) if suite.variant else []
    ranked = [
        Ranked(
            rank=1 + sum(other < badness[i] for other in badness),
            run_dir=folder.as_posix(),
            model=run.manifest.model,
            metrics={name: table.value(MetricKey(suite.name, name)) for name in suite.headline},
            by_variant={v: table.value(main._replace(field=suite.variant, value=v)) for v in variants},
            delta=tested[i][0] if i in tested else None,
            p=tested[i][1] if i in tested else None,
            real=tested[i][1] <= REAL_ALPHA if i in tested else None,
        )
        for i, ((folder, run), table) in enumerate(zip(runs.items(), tables, strict=True))
    ]
    return Ranking(
        title=suite.title,
        metric=main.name,
        titles={name: suite.title_of(name) for name in suite.headline},
        gaps=tuple(gap.name for gap in suite.gaps),
        shared=len(keys),
        runs=tuple(sorted(ranked, key=lambda each: each.rank)),
    )
