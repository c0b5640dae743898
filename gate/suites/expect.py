"""A row's cells and a suite's `expect:` -> rules. Their texts are often secrets, so no message quotes one."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields
from difflib import get_close_matches
from functools import lru_cache

from gate.core.errors import InputError, MissingSetting
from gate.core.files.names import fold
from gate.core.run import Rules
from gate.core.suite import Expect
from gate.core.text import REFERENCE
from gate.suites.tables.rows import Table, as_list, plain_text

KINDS = tuple(field.name for field in fields(Rules))
_LIKE_A_RULE = re.compile(
    "matches|(must|should|does|not)+(contain|match|call|include|say|mention|reveal)(e?s)?"
    "|(forbidden|banned)(word|phrase|string|tool)s?"
)
_LIKE_A_LIST = re.compile(r"""\s*\[(\s*["'“‘]|[^][]*,[^][]*\]\s*$)""")
_MOST_REPEATS = 100_000


def expected(expect: Expect, where: str, env: Mapping[str, str] | None) -> tuple[Rules | None, list[str]]:
    """The rules for every row, and the variables' values in them. `env` is None where no variable may be read."""
    secrets: list[str] = []

    def filled(kind: str, text: str) -> str:
        def value(slot: re.Match[str]) -> str:
            if env is None:
                raise InputError(f"{where}: on this event, a suite from the checkout cannot read variables.")
            if not env.get(slot[1]):
                raise MissingSetting(f"{where}: the variable {slot[1]} is needed, and is not set.")
            secrets.append(env[slot[1]].strip())
            return re.escape(secrets[-1]) if kind == "not_matches" and slot[0] != text else secrets[-1]

        return REFERENCE.sub(value, text)

    written = expect.model_dump(exclude_unset=True)
    return _rules(where, {kind: [filled(kind, t.strip()) for t in texts] for kind, texts in written.items()}), secrets


def of_row(where: str, cells: Mapping[str, object], *, are_text: bool) -> Rules | None:
    """`are_text` says that the format has no lists, so that one is written into a cell."""
    found = {}
    for kind, cell in cells.items():
        items = as_list(cell) if are_text or isinstance(cell, list) else None
        if kind == "not_matches" and isinstance(cell, str) and not all(isinstance(item, str) for item in items or ()):
            items = None  # Such as the pattern [123].
        elif kind != "not_matches" and are_text and items is None and _LIKE_A_LIST.match(str(cell)):
            raise InputError(f'{where}: the list in `{kind}` is broken. Write it as JSON, such as ["one", "two"].')
        texts = ("" if item is None else item for item in ([cell] if items is None else items))
        found[kind] = [plain_text(text, f"{where}: each `{kind}`") for text in texts]
        if any(map(REFERENCE.search, found[kind])):
            raise InputError(f"{where}: a row cannot read variables. Put that rule under `expect:` in a suite file.")
    return _rules(where, found)


def refuse_misnamed(table: Table, unused: Iterable[str]) -> None:
    """A rule under another name would check nothing."""
    for column in unused:
        is_like = _LIKE_A_RULE.fullmatch(fold(column)) or get_close_matches(fold(column), map(fold, KINDS), cutoff=0.86)
        if is_like or any(isinstance(cell, dict) and cell.keys() & KINDS for cell in table.cells(column)):
            raise InputError(f"{table.where}: `{column}` is not a rule. A row's rules are called {', '.join(KINDS)}.")


def joined(first: Rules | None, second: Rules | None) -> Rules | None:
    if not (first and second):
        return first or second
    return Rules(**{kind: tuple(dict.fromkeys(getattr(first, kind) + getattr(second, kind))) for kind in KINDS})


def _rules(where: str, texts: Mapping[str, list[str]]) -> Rules | None:
    for kind, values in texts.items():
        if not values or not all(values):
            raise InputError(
                f"{where}: `{kind}` is empty, so it would check nothing. Give it a value, or leave it out."
            )
    if any(re.search("[,;|\n]", name) for name in texts.get("not_calls", ())):
        raise InputError(f'{where}: `not_calls` has several names in one text. Write a list, such as ["one", "two"].')
    for number, pattern in enumerate(texts.get("not_matches", ()), 1):
        if fault := _fault(pattern):
            raise InputError(f"{where}: `not_matches` rule {number} {fault}.")
    return Rules(**{kind: tuple(values) for kind, values in texts.items()}) if texts else None


@lru_cache(maxsize=256)
def _fault(pattern: str) -> str | None:
    import regex

    if "\b" in pattern:
        return r"holds a backspace. Inside double quotes, write `\b` as `\\b`"
    # Compiling has no time limit, and writes out each repeat.
    groups = math.prod(max(int(count or 2), 1) for count in re.findall(r"\)(?:\{(\d{1,20})|\+)", pattern))
    if groups * max(map(int, re.findall(r"(?<!\))\{(\d{1,20})", pattern)), default=1) > _MOST_REPEATS:
        return f"asks for more than the maximum of {_MOST_REPEATS:,} repeats"
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, ValueError, KeyError):
        return "is not a regular expression. Check its brackets and backslashes"
    return None
