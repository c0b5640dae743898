"""One comment for each id, found by marker and author, and edited in place. It also remembers what a label accepted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gate.ci.forges.forge import Forge
from gate.ci.forges.rest import ForgeError
from gate.core.text import digest

_PARTS = re.compile(r"(?P<markers>(.*\n){0,2})(<!-- safety-gate accepted (?P<record>.*) -->\r?\n)?(?P<text>(?s:.*))")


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
        return f"{_marker(self.id or self.step)}\n{self._step_marker}\n"

    @property
    def _step_marker(self) -> str:
        return f"<!-- safety-gate step {digest(self.step)} -->"

    def same_step(self, body: str) -> bool:
        return body.startswith("<!-- safety-gate ") and body.partition("\n")[2].startswith(self._step_marker)

    def holds(self, body: str) -> bool:
        return body.startswith((_marker(self.id), _marker(self.step))) if self.id else self.same_step(body)


def _marker(name: str) -> str:
    return f"<!-- safety-gate {re.sub(r'[^A-Za-z0-9.]+', '_', name)[:60]} {digest(name)} -->"


def _parts(body: str) -> dict[str, str]:
    found = _PARTS.match(body)
    assert found
    return found.groupdict("")


def _body(markers: str, record: str, text: str) -> str:
    return markers + (f"<!-- safety-gate accepted {record} -->\n" if record else "") + text


def records(forge: Forge, number: int, slot: Slot | None) -> list[str]:
    """Those of the whole step, since a change that renames the model gets another comment."""
    return [_parts(body)["record"] for _, body in forge.own_comments(number) if not slot or slot.same_step(body)]


def post(forge: Forge, number: int, slot: Slot, text: str, *, record: str | None = None, create: bool = True) -> str:
    """Returns what was done. Without `create`, only an existing comment is replaced. Its record stays, unless given."""
    retried = False
    while True:
        edited = 0
        for found in [each for each in forge.own_comments(number) if slot.holds(each.body)]:
            old = _parts(found.body)
            body = _body(slot.markers if slot.id else old["markers"], old["record"] if record is None else record, text)
            try:
                forge.edit_comment(number, found.id, body)
                edited += 1
            except ForgeError as error:
                if error.status != 404:  # It was deleted meanwhile.
                    raise
        if edited or not create:
            return "updated" if edited else "not needed"
        try:
            forge.add_comment(number, _body(slot.markers, record or "", text))
            return "posted"
        except ForgeError as error:
            if retried or not error.uncertain:
                raise
            retried = True
