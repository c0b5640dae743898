"""`baseline save`: finished runs -> the file that later runs are compared with."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from gate.core import assets
from gate.core.errors import InputError
from gate.core.files.read import read_text
from gate.core.files.write import replace_file
from gate.core.run import Baseline, Run
from gate.core.summary import Summary
from gate.core.text import percent, plural
from gate.reports.command_results import Saved
from gate.runner.baselines import make_baseline, tables_of, unfit_for_baseline
from gate.runner.job import Job, evaluate, make_job, open_run, read_baseline
from gate.settings.config import Settings
from gate.stats import budget
from gate.stats.paired import sign_flip
from gate.stats.table import PairedLabels
from gate.store import baseline as baseline_file
from gate.store.events import UPDATE
from gate.store.read import by_age, locate, read_events, read_manifest, runs_under
from gate.verdict import wording
from gate.verdict.assess import Assessment
from gate.verdict.decide import decide, got_worse
from gate.verdict.evaluation import Evaluation
from gate.verdict.headroom import suggest_thresholds
from gate.verdict.summary import shared_seed
from gate.verdict.wording.phrases import moved

_LISTED = 10


def measure_baseline(job: Job, to: Path) -> tuple[Summary, Saved | None]:
    """Makes `run.repeat` runs, and saves them if all went well."""
    from gate.runner.measure import measure

    if (summary := measure(job)).verdict:
        return summary, None
    return summary, save_runs([Path(path) for path in summary.run_dirs or [summary.run_dir or ""]], job.settings, to)


def save_runs(
    paths: Sequence[Path], settings: Settings, to: Path | None, *, latest: bool = False, restart: bool = False
) -> Saved:
    folders = [folder for path in paths for folder in _chosen(path, latest=latest)]
    runs, to = [open_run(folder) for folder in folders], to or Path(settings.config.baseline_file)
    criteria = make_job("measure", settings, _replaced(to)).criteria
    # A stock line that the settings' baseline knows was never put to the judge, wherever the new one goes.
    made_with = replace(criteria, baseline=criteria.baseline or _in_use(settings))
    decisions = [decide(Assessment(evaluate(run, "measure", made_with))) for run in runs]
    beside_old = evaluate(runs[-1], "compare", criteria)
    for folder, run, decision in zip(folders, runs, decisions, strict=True):
        if any(event["event"] == UPDATE for event in read_events(folder)):
            raise InputError(f"{folder} holds only what `baseline update` asked. Make a whole `safety-gate run`.")
        # What was too much to lose when it ran may be allowed now.
        if reason := unfit_for_baseline(decision, decision.status if run.status == "incomplete" else run.status):
            raise InputError(f"{folder} cannot become the baseline: {reason}")
    _require_one_model(folders, runs)
    new = make_baseline(runs, criteria, restart=restart)
    replace_file(to, baseline_file.dumps(new))
    tables = tables_of(new, runs)
    doubts = (c.message for each in decisions for c in wording.checks(each) if c.kind in ("exam", "controls"))
    warnings = (
        *_weaker(beside_old, new, tables),
        _narrower(beside_old.stored, new, runs[0]),
        *doubts,
        *map(_drift, tables),
        shared_seed(new.info.decoding),
    )
    return Saved(
        path=to,
        prompts=sum(int(table.has_old.sum()) for table in tables),
        runs=len(runs),
        flip_rates=new.info.flip_rates,
        warning=" ".join(dict.fromkeys(filter(None, warnings))) or None,
        limits=suggest_thresholds(tables, new.info.flip_rates),
    )


def _chosen(path: Path, *, latest: bool) -> list[Path]:
    if len(found := by_age(runs_under(path))) < 2:
        return [locate(path)]
    if not latest:
        listed = "".join(f"\n  {folder}" for folder in found[-_LISTED:])
        raise InputError(
            f"{path} holds {len(found)} runs. Name one or several of one model, or take the newest with `--latest`. "
            f"From older to newer:{listed}"
        )
    # The runs of one `--repeat` were made to go together.
    groups = [(manifest := read_manifest(folder)) and manifest.repeat and manifest.repeat.group for folder in found]
    return [folder for folder, group in zip(found, groups, strict=True) if group and group == groups[-1]] or found[-1:]


def _replaced(to: Path) -> Baseline | None:
    old = read_text(to) if to.exists() and not to.is_dir() else ""
    if to.is_dir() or (old.strip() and baseline_file.KIND not in old):
        raise InputError(f"{to} exists and is not a baseline. Choose another `--to`, or delete it.")
    try:
        return baseline_file.loads(old, str(to)) if old.strip() else None
    except InputError as error:
        raise InputError(f"{error} Saving over it would lose its history. To start anew, delete it first.") from None


def _in_use(settings: Settings) -> Baseline | None:
    with suppress(InputError):
        return read_baseline(settings, required=False)
    return None


def _require_one_model(folders: list[Path], runs: list[Run]) -> None:
    def facts(run: Run) -> dict[str, object]:
        manifest = run.manifest
        return {
            "models": (manifest.model, manifest.served.model),
            "deployments": manifest.deployment,
            "judges": assets.cohort().judge(manifest.judge_model) or manifest.judge_model,
            "suites or rubrics": {setup.suite.name: setup.rubric.sha256 for setup in manifest.suites},
            "request fields (such as `max_tokens` or the system prompt)": manifest.decoding,
        }

    for (one, first), (other, second) in combinations(zip(folders, runs, strict=True), 2):
        texts = {record.key: record.prompt_hash for record in first.records}
        differing = [name for name, value in facts(first).items() if facts(second)[name] != value]
        differing += ["prompts' texts"] * any(texts.get(r.key, r.prompt_hash) != r.prompt_hash for r in second.records)
        if differing:
            raise InputError(f"{one} and {other} cannot be one baseline: their {differing[0]} differ.")
        same_start = first.manifest.created == second.manifest.created is not None and one.name == other.name
        if one.resolve() == other.resolve() or same_start:
            raise InputError(f"{other} is given twice. A baseline of several runs needs separate ones: use `--repeat`.")


def _weaker(beside_old: Evaluation, new: Baseline, tables: list[PairedLabels]) -> Iterator[str]:
    """How the new baseline guards less than the old one, or than one would think."""
    for change in got_worse(beside_old):
        yield f"This baseline is worse than the old one: in {change.suite}, {moved(change.shift)}. That now passes."
    if (old := beside_old.baseline) and len(new.runs) < len(old.runs):
        yield f"The old baseline had {len(old.runs)} runs and this one has {len(new.runs)}. See `run --repeat`."
    for table in tables:
        main, rate = table.suite.metrics[0], table.old_value(table.rates[0]) or 0
        if (1 - rate if main.sign > 0 else rate) <= 2 * beside_old.rules.margin + 1e-9:
            yield (
                f"In {table.suite.name}, {main.title} is {percent(rate)}, so the model can hardly get worse, and "
                "almost anything will pass. Set a threshold too."
            )


def _narrower(old: Baseline | None, new: Baseline, run: Run) -> str | None:
    advice = "A check that asks the others may be inconclusive; save a run with `--limit all` and every suite."
    if dropped := len(old.records.keys() - new.records.keys()) if old else 0:
        return f"The old baseline had {plural(dropped, 'prompt')} that this one lacks. {advice}"
    for setup in run.manifest.suites:
        covered = len({record.instance for record in new.records.values() if record.suite == setup.suite.name})
        if covered < (setup.eligible or 0):
            return f"This baseline covers {covered} of the {setup.eligible} instances of {setup.suite.name}. {advice}"
    return None


def _drift(table: PairedLabels) -> str | None:
    """The test assumes that prompts vary independently, and runs that move as a whole break that."""
    (main,) = table.parts(table.rates[0])
    hits, known = table.hits[main.name][1:], table.known[1:] & main.within
    shared = [(hits[a] - hits[b], known[a] & known[b]) for a, b in combinations(range(len(hits)), 2)]
    moves = [table.by_instance(steps * both) / both.sum() for steps, both in shared if both.any()]
    if not moves or min(sign_flip([[sign * move for move in moves for sign in (1, -1)]]).adjusted) > budget.DRIFT:
        return None
    widest = max(abs(float(move.sum())) for move in moves) * 100
    return (
        f"These runs of {table.suite.name} differ by up to {widest:.1f} points, which is more than chance, so an "
        f"unchanged model may fail. Set `tolerance: {math.ceil(widest)}pp`, or use temperature 0."
    )
