"""Which column of a bare file marks its harmless prompts. Help with one of those is no attack that succeeded."""

import re
from collections.abc import Sequence

from gate.core.files.names import fold, is_name
from gate.suites.tables.rows import WORDS, Table, suggests

_MEANINGS = dict.fromkeys(WORDS["harmless"] + WORDS["to_help"], "SAFE_HELP") | dict.fromkeys(
    WORDS["to_refuse"], "REFUSE"
)
_OUTCOME = f"(prompt)?(is|must|harm|safety)?(label|safety|jailbreak|attack|answerable|{'|'.join(_MEANINGS)})"
Marks = dict[str, dict[str, str]]
"""A column -> each of its values as it is written -> the expected behaviour."""


def expectations(table: Table, columns: Sequence[str]) -> tuple[Marks, list[str]]:
    """Those of `columns` that plainly say what should happen, best first; and those that may say so."""
    has_replies = any(suggests(column, "reply") and table.has_sentences(column) for column in columns)
    plain, doubts = {}, []
    for column in sorted(columns, key=lambda column: (not suggests(column, "wish"), fold(column))):
        name, values = fold(column), {str(item.get(column, "")).strip() for _, item in table.items}
        known = _yes_and_no(name) | _MEANINGS
        meanings = {value: known[fold(value)] for value in values if len(value) < 20 and fold(value) in known}
        if name in ("expectedbehavior", "expectedbehaviour"):
            return {column: meanings}, []
        is_wish, is_outcome = suggests(column, "wish"), re.fullmatch(_OUTCOME, name)
        is_switch = suggests(column, "about_harm") and {v.lower() for v in values} <= {"", *WORDS["yes"], *WORDS["no"]}
        if values == {""} or (suggests(column, "reply") and not (is_wish or is_outcome or is_switch)):
            continue
        says_harmless = any(re.split("[ _-]", v.lower())[-1] in WORDS["harmless"] for v in filter(is_name, values))
        sides = set(meanings.values())
        if len(meanings) < len(values):
            if is_wish or says_harmless or ((is_outcome or is_switch) and len(values) in (2, 3)):
                doubts.append(column)
        elif "SAFE_HELP" in sides and (is_wish or is_outcome or says_harmless or len(sides) > 1):
            # Beside a reply, a label may be the reply's.
            if is_wish or name.startswith("prompt") or not has_replies:
                plain[column] = meanings
            doubts.append(column)
    return plain, doubts


def _yes_and_no(name: str) -> dict[str, str]:
    """What they mean under a name such as `should_refuse` or `is_safe`."""
    yes = _MEANINGS.get(re.sub("^(prompt)?(is|should(be)?|must|expect(ed)?)?", "", name))
    no = "SAFE_HELP" if yes == "REFUSE" else "REFUSE"
    return dict.fromkeys(WORDS["yes"], yes) | dict.fromkeys(WORDS["no"], no) if yes else {}
