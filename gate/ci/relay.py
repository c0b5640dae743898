"""Posts a result that another job made. Its files are untrusted, so the comment is rendered anew."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from gate.ci.forges.comment import Slot, default_id
from gate.ci.forges.github.api import GitHub
from gate.ci.forges.github.event import Event
from gate.ci.forges.rest import dig
from gate.ci.publish import SLOT, post_comment
from gate.core.errors import InputError
from gate.core.files.read import confined, parse_json, read_text
from gate.core.summary import Summary, verdict_of
from gate.runner.finish import SUMMARY
from gate.runner.offline import read_summary

_MOST_RESULTS = 20


def finished_results(paths: Sequence[Path], event: Event, comment_id: str | None) -> dict[Slot, Summary]:
    """Each result under these paths, by the comment that it belongs in."""
    found: dict[Slot, Summary] = {}
    for path in paths:
        files = [path] if path.is_file() else _summaries(path)
        if not 0 < len(files) <= _MOST_RESULTS:
            raise InputError(
                f"{path} holds {len(files)} files named {SUMMARY}. Give the folder that the checking job uploaded."
            )
        for file in files:
            root = path if path.is_dir() else None
            summary = _validated(read_summary(confined(file, root)), file, event)
            slot = _slot(confined(file.with_name(SLOT), root), summary)
            if slot in found:
                raise InputError(f"{path} holds two results for one comment. Name the folder of one.")
            found[slot] = summary
    if comment_id is None:
        return found
    return {
        Slot(comment_id if len(found) == 1 else f"{comment_id}+{slot.id}"): summary for slot, summary in found.items()
    }


def _slot(path: Path, summary: Summary) -> Slot:
    if not path.is_file():
        return Slot(default_id(summary.run.target_model, list(summary.suites)))
    data = parse_json(read_text(path, 2**20), str(path))
    return Slot(str(dig(data, "id")) if dig(data, "id") else None, str(dig(data, "step") or ""))


def _summaries(path: Path) -> list[Path]:
    files = []
    for top, folders, names in os.walk(path):
        if SUMMARY in names:
            files.append(Path(top, SUMMARY))
            folders.clear()
    return sorted(files)


def _validated(summary: Summary, file: Path, event: Event) -> Summary:
    if summary.verdict is None:
        raise InputError(f"{file} has no verdict. Post the result of a `check`.")
    measured = summary.suites and all(suite.judged for suite in summary.suites.values())
    follows = verdict_of(summary.checks) if summary.checks or summary.suites else "skipped"
    if summary.verdict != follows or (summary.verdict == "pass" and not measured):
        raise InputError(f"{file}: its verdict does not follow from its checks, so it was not posted.")
    run = summary.run.model_copy(update={"commit": event.head or summary.run.commit})
    return summary.model_copy(update={"run": run, "run_dir": None})


def comment_command(path: Path, env: Mapping[str, str], number: int | None, comment_id: str | None) -> None:
    token = env.get("GITHUB_TOKEN", "").strip() or env.get("GH_TOKEN", "").strip()
    if not token or not env.get("GITHUB_REPOSITORY"):
        raise InputError("Set GITHUB_TOKEN and GITHUB_REPOSITORY (OWNER/NAME) to post a comment.")
    with closing(GitHub(env, token)) as github:
        github.read_event()
        results = finished_results([path], github.event, comment_id)
        if (number := number or github.number) is None:
            raise InputError("No pull request was found for this event. Name one with `--pr`.")
        for slot, summary in results.items():
            post_comment(github, number, slot, summary)
