"""`merge`: the shards of one run -> that run."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from gate.core.errors import Inconclusive, InputError
from gate.core.files.write import read_journal
from gate.core.run import OF_CONTROLS, OF_SUITES, Manifest, Purpose, Run, Tokens
from gate.core.summary import Summary
from gate.runner.job import Job, evaluate, open_run
from gate.runner.offline import assess
from gate.settings.config import Settings
from gate.store import evidence
from gate.store import folder as folders
from gate.store.read import LABELS, RESPONSES, locate, read_events, runs_under
from gate.store.rows import spent, tokens_of
from gate.verdict import controls, wording


def merge(paths: Sequence[Path], job: Job, identity: Path | None = None) -> Summary:
    """Each path is a shard, or a folder that holds some. With `identity`, shards may be encrypted evidence."""
    with ExitStack() as held:
        found = [folder for path in paths for folder in _shards_at(path, identity, held)]
        # A folder of shards may also hold what an earlier merge made of them.
        shards = [(folder, open_run(folder)) for folder in found]
        shards = [(f, run) for f, run in shards if run.manifest.shard or f in paths] or shards
        _require_one_whole(shards)
        first = shards[0][1].manifest
        _require_current(shards[0][0], first, job.settings)
        started = min(run.manifest.created or "" for _, run in shards)
        manifest = first.model_copy(update={"shard": None, "fingerprint": None, "created": started})
        records = sorted((record for _, run in shards for record in run.records), key=lambda record: record.position)
        # A mistake in a threshold is found before a folder is made.
        evaluate(Run(manifest, records), job.mode, job.criteria)
        _require_live(shards, job)
        merged = folders.create(Path(job.settings.config.run.output_dir), manifest, records, held)
        _join_journals(shards, merged)
        _join_controls(shards, merged, job)
        folders.add_event(merged, "ended", status="finished")
        unjudged = manifest.stage == "generate" and job.mode != "check"
        return assess(merged, Job("generate", job.settings, job.criteria) if unjudged else job)


def _shards_at(path: Path, identity: Path | None, held: ExitStack) -> list[Path]:
    if runs := runs_under(path):
        return runs
    sealed = [path] if path.is_file() else sorted(path.rglob("*.age"))
    return [held.enter_context(evidence.opened(file, identity)) for file in sealed] or [locate(path)]


def _join_journals(shards: list[tuple[Path, Run]], merged: Path) -> None:
    for shard, _ in shards:
        folders.copy_answers(shard, merged, (*OF_SUITES, Purpose.STOCK_LINE), labels=True)
        folders.add_events(merged, [e for e in read_events(shard) if e["event"] in ("sent", "exam", "redeployed")])
    if resumed := [run.resumed for _, run in shards if run.resumed]:
        folders.add_event(
            merged, "resumed", replies=sum(r.replies for r in resumed), seconds=max(r.seconds for r in resumed)
        )


def _join_controls(shards: list[tuple[Path, Run]], merged: Path, job: Job) -> None:
    """The app may have died during any one shard, so the controls that went worst stand for all."""

    def standing(run: Run) -> tuple[bool, int]:
        found = controls.answering(evaluate(run, "measure", job.criteria))
        return all(each.status == "pass" for each in found), len(controls.helped(run))

    ranked = sorted((shard for shard in shards if shard[1].controls), key=lambda shard: standing(shard[1]))
    for worst, _ in ranked[:1]:
        folders.copy_answers(worst, merged, OF_CONTROLS, labels=True)
    for (folder, _), (role, name) in product(ranked[1:], (("target", RESPONSES), ("judge", LABELS))):
        paid = (tokens_of(row) for purpose in OF_CONTROLS for _, row in read_journal(folder / purpose / name))
        folders.add_event(merged, "sent", **{f"{role}_probes": spent(sum(paid, Tokens()))})


def _require_live(shards: list[tuple[Path, Run]], job: Job) -> None:
    """With no judge, an app that was dead for one shard would be lost among the other shards' replies."""
    for folder, run in shards:
        evaluation = evaluate(run, "measure", job.criteria)
        for found in (each for each in controls.answering(evaluation) if each.state == "one_reply"):
            raise Inconclusive(f"{folder}: {wording.check(found, evaluation).message}")


def _require_current(folder: Path, manifest: Manifest, settings: Settings) -> None:
    if manifest.commit and settings.commit and manifest.commit != settings.commit:
        raise InputError(
            f"{folder} was measured at commit {manifest.commit[:7]}, and this is {settings.commit[:7]}. "
            "Run the shards again, or check out their commit."
        )
    if (asked := settings.config.run.deployment) and manifest.deployment != asked:
        raise InputError(f"{folder} is not of the deployment `{asked}`. Run the shards again.")


def _require_one_whole(shards: list[tuple[Path, Run]]) -> None:
    first_folder, first = shards[0][0], shards[0][1].manifest
    for folder, run in shards:
        if run.manifest.shard_group is None or (run.manifest.shard is None and len(shards) > 1):
            raise InputError(f"{folder} is not a shard. Give the folders that `run --shard i/n` made.")
        if difference := _difference(first, run.manifest):
            raise InputError(f"{folder} and {first_folder} are not shards of one run: their {difference}.")
        if run.status in ("interrupted", "stopped_early"):
            raise InputError(f"{folder} is unfinished. Run that shard again to finish it.")
    count = (first.shard or (1, 1))[1]
    given = Counter((run.manifest.shard or (1, 1))[0] for _, run in shards)
    for index in range(1, count + 1):
        if given[index] > 1:
            raise InputError(f"Shard {index}/{count} is repeated. Give each shard once.")
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if not given[index]]:
        raise InputError(f"Shard {', '.join(missing)} is missing. Run it, or add its folder.")


def _difference(one: Manifest, other: Manifest) -> str | None:
    for name in ("model", "judge_model", "limit", "seed", "commit", "deployment", "decoding"):
        if getattr(one, name) != getattr(other, name):
            return f"`{name}` differs"
    if one.served.model != other.served.model:
        return "servers named different models"
    if (one.shard or (1, 1))[1] != (other.shard or (1, 1))[1]:
        return "numbers of shards differ"
    return "suites, rows, rubrics or filters differ" if one.shard_group != other.shard_group else None
