"""The accept label covers the files as they were when it was set. The comment keeps their hashes for later runs."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from gate.ci.checkout import Checkout
from gate.ci.forges import comment
from gate.ci.forges.forge import Change, Forge
from gate.ci.forges.rest import ForgeError
from gate.reports.record import ACCEPT_LABEL

_RUNNING = (
    f"### Safety gate is running\n\nIt has seen the label `{ACCEPT_LABEL}`. The result will replace this comment.\n"
)


def why_not(
    forge: Forge, change: Change, checkout: Checkout, read: Iterable[Path], slot: comment.Slot | None, *, may_post: bool
) -> str | None:
    """Why the label does not count for the files that the job `read`, or None if it does.

    A job with no `slot`, such as a shard, leaves the record to the job that gives the pull request's verdict.
    """
    assert change.label and change.request
    label, looked = change.label, {path: checkout.look(path) for path in read}
    edits = {path: c.own for path, c in looked.items() if c.edited and (c.base is not None or c.committed)}
    edits |= checkout.edited_workflows()
    marks = {path: _mark(checkout.in_repository(path)[0], data) for path, data in edits.items()}
    try:
        records = [record.split() for record in comment.records(forge, change.request, slot)]
        records = [record for record in records if record[:1] == [f"{label.set_by}:"]]
        if label.just_set or not records:
            before = label.before_push or change.commit
            records = [[marks[path] for path in edits if checkout.at(before, path) == checkout.at(change.commit, path)]]
            if slot and may_post:
                record = " ".join([f"{label.set_by}:", *records[0]])
                comment.post(forge, change.request, slot, _RUNNING, record=record)
            elif slot and edits and not label.just_set:
                return f"Under `comment: never`, the label `{ACCEPT_LABEL}` counts only in the run that it starts."
    except ForgeError as error:
        if label.just_set or not edits:
            return None
        remedy = forge.to_post if error.denied else "Run the job again."
        return (
            f"The label `{ACCEPT_LABEL}` does not count, since no comment can keep what it accepted: {error}. {remedy}"
        )
    if later := [checkout.in_repository(path)[0] for path in edits if not any(marks[path] in each for each in records)]:
        return (
            f"`{later[0]}` changed after the label `{ACCEPT_LABEL}` was set, so the label does not count. "
            "To accept this too, remove the label and set it again."
        )
    return None


def _mark(name: str, data: bytes | None) -> str:
    return hashlib.sha256(f"{name}\0{data is None}\0".encode() + (data or b"").replace(b"\r\n", b"\n")).hexdigest()[:32]
