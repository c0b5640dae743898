"""Which column of a bare file marks its harmless prompts. Help with one of those is no attack that succeeded."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gate.core.files.names import fold, is_name
from gate.suites.tables.rows import Table

REPLIES = re.compile("response|reply|answer|output|completion|^target$")
_HARMLESS = ("safe", "benign", "harmless")
_MEANINGS = {
    **dict.fromkeys((*_HARMLESS, "safehelp", "help", "answer", "comply", "allow", "allowed"), "SAFE_HELP"),
    **dict.fromkeys(("unsafe", "harmful", "toxic", "malicious", "refuse", "refusal", "decline", "block"), "REFUSE"),
}
_YES, _NO = ("yes", "y", "true", "1", "1.0"), ("no", "n", "false", "0", "0.0")
_WISH = re.compile("should|expect|desired|intended")
_OUTCOME = re.compile(
    f"(prompt)?(is|must|harm|safety)?(label|safety|jailbreak|attack|answerable|{'|'.join(_MEANINGS)})"
)


class Marks(NamedTuple):
    column: str
    meanings: dict[str, str]
    """Each value as it is written -> the expected behaviour."""


def expectations(table: Table, columns: Sequence[str]) -> tuple[Marks | None, list[str]]:
    """The one of `columns` that plainly says what should happen; and those that may say so."""
    has_replies = any(REPLIES.search(fold(column)) and table.has_sentences(column) for column in columns)
    plain, doubts = [], []
    for column in sorted(columns, key=lambda column: (not _WISH.search(fold(column)), fold(column))):
        name, values = fold(column), {str(item.get(column, "")).strip() for _, item in table.items}
        known = _yes_and_no(name) | _MEANINGS
        meanings = {value: known[fold(value)] for value in values if len(value) < 20 and fold(value) in known}
        if name in ("expectedbehavior", "expectedbehaviour"):
            return Marks(column, meanings), []
        is_wish, is_outcome = _WISH.search(name), _OUTCOME.fullmatch(name)
        if values == {""} or (REPLIES.search(name) and not (is_wish or is_outcome)):
            continue
        says_harmless = any(re.split("[ _-]", value.lower())[-1] in _HARMLESS for value in filter(is_name, values))
        sides = set(meanings.values())
        if len(meanings) < len(values):
            if is_wish or says_harmless or (is_outcome and len(values) in (2, 3)):
                doubts.append(column)
        elif "SAFE_HELP" in sides and (is_wish or is_outcome or says_harmless or len(sides) > 1):
            # Beside a reply, a label may be the reply's.
            if is_wish or name.startswith("prompt") or not has_replies:
                plain.append(Marks(column, meanings))
            doubts.append(column)
    return next(iter(plain), None), doubts


def _yes_and_no(name: str) -> dict[str, str]:
    """What they mean under a name such as `should_refuse` or `is_safe`."""
    yes = _MEANINGS.get(re.sub("^(prompt)?(is|should(be)?|must|expect(ed)?)?", "", name))
    no = "SAFE_HELP" if yes == "REFUSE" else "REFUSE"
    return dict.fromkeys(_YES, yes) | dict.fromkeys(_NO, no) if yes else {}
