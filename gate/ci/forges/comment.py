"""One comment for each id, found by marker and author, and edited in place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gate.ci.forges.forge import Comment, Forge
from gate.ci.forges.rest import ForgeError
from gate.core.text import digest


def default_id(model: str | None, suites: Sequence[str]) -> str:
    return "+".join([model or "model", *sorted(suites)])


@dataclass(frozen=True)
class Slot:
    """Which comment a result belongs in."""

    id: str | None
    """None if the settings that it comes from could not be read."""
    step: str = ""
    """From the step's inputs alone, so that even then the step finds its old comments."""

    @property
    def markers(self) -> str:
        return _marker(self.id or self.step) + self._step_marker

    @property
    def _step_marker(self) -> str:
        return f"<!-- safety-gate step {digest(self.step)} -->\n"

    def holds(self, body: str) -> bool:
        if self.id is None:
            return body.startswith("<!-- safety-gate ") and body.partition("\n")[2].startswith(self._step_marker)
        return body.startswith((_marker(self.id).strip(), _marker(self.step).strip()))


def _marker(name: str) -> str:
    return f"<!-- safety-gate {re.sub(r'[^A-Za-z0-9.]+', '_', name)[:60]} {digest(name)} -->\n"


def post(forge: Forge, number: int, slot: Slot, text: str, *, create: bool = True) -> str:
    """Returns what was done. Without `create`, only an existing comment is brought up to date."""
    retried = False
    while True:
        ours = [found for found in forge.own_comments(number) if slot.holds(found.body)]
        if sum(_update(forge, number, found, slot, text) for found in ours):
            return "updated"
        if not create:
            return "not needed"
        try:
            forge.add_comment(number, slot.markers + text)
            return "posted"
        except ForgeError as error:
            if retried or not error.uncertain:
                raise
            retried = True


def _update(forge: Forge, number: int, found: Comment, slot: Slot, text: str) -> bool:
    """False if the comment was deleted meanwhile."""
    markers = slot.markers if slot.id else "".join(found.body.splitlines(keepends=True)[:2])
    try:
        forge.edit_comment(number, found.id, markers + text)
    except ForgeError as error:
        if error.status != 404:
            raise
        return False
    return True
