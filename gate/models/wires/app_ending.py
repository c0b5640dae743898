"""How an app's stream ends. The probe's stream teaches it, so no name of an ending is known here."""

import re
from typing import NamedTuple

from gate.models.outcomes import Ending

# What an app may add to one answer and not to the next.
_APPENDIX = re.compile(r"(?<![a-z])(usage|source|citation)", re.IGNORECASE)


class Marks(NamedTuple):
    """What one event can be told by, the surest first."""

    kind: frozenset[str]
    """Its name and type."""
    flags: frozenset[str]
    """A reason for stopping, and its fields that are true."""
    fields: frozenset[str]
    """Its fields, or the word that it is."""
    has_text: bool

    @property
    def all(self) -> frozenset[str]:
        return self.kind | self.flags | self.fields


def closing(events: list[Marks]) -> frozenset[str]:
    """The marks from the last text on."""
    return frozenset().union(*(event.all for event in events[last_text(events) :]))


def ending(events: list[Marks]) -> Ending:
    """What tells the last event from those that bring text. Sources and usage count only if nothing else does."""
    appendix = Ending()
    for place in reversed(range(last_text(events), len(events))):
        last, usual = events[place], frozenset().union(*(event.all for event in events[:place] if event.has_text))
        # A short reply may come in one event, whose kind is then that of any text.
        kind = last.kind if usual or not last.has_text else frozenset()
        marks = kind - usual or last.flags - usual or (frozenset() if last.has_text else last.fields - usual)
        if last.has_text or not _APPENDIX.search(" ".join(marks)):
            return Ending(marks) if marks else appendix
        appendix = Ending(marks, may_vary=True)
    return appendix


def last_text(events: list[Marks]) -> int:
    return max((place for place, event in enumerate(events) if event.has_text), default=0)
