"""Which line of a table is its header. A title or notes may stand above it, and a row of data is never taken for it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gate.core.files.names import fold, is_name

HEADER_WITHIN = 20
Knows = Callable[[str], bool]
"""Whether a column that is looked for may have this name."""


class Header(NamedTuple):
    """A line that could be the header. Of two, the greater is the likelier."""

    heads_columns: bool
    """It has several cells, as the lines below it have. A lone word above such a line is a title."""
    known: int
    """How many of its cells are names that are looked for, with data below them."""
    is_tight: bool
    """No space follows its delimiters, as one would in a sentence."""
    width: int
    height: int
    """Minus the number of lines above it."""


def find_header(top: Sequence[Sequence[str]], knows: Knows) -> Header | None:
    """`top` is the table's first lines, split into cells."""
    lines = [{column: cell for column, cell in enumerate(line) if cell.strip()} for line in top]
    found = (_as_header(lines, number, knows) for number, line in enumerate(lines[:HEADER_WITHIN]) if line)
    return max(filter(None, found), default=None)


def _as_header(lines: Sequence[dict[int, str]], number: int, knows: Knows) -> Header | None:
    line = {column: cell.strip().strip('"') for column, cell in lines[number].items()}
    below = [other for other in lines[number + 1 :] if other and other != lines[number]]
    under = {column: [other[column] for other in below if column in other] for column in line}
    heads_columns = len(line) > 1 and 2 * sum(max(other) > 0 for other in below) >= len(below)
    is_tight = not any(cell.startswith(" ") for cell in lines[number].values())
    # In a row of data, a cell such as `question` has words like itself below it.
    known = sum(knows(cell) and not all(map(is_name, under[column])) for column, cell in line.items())
    if not known:
        words = sum(1 if knows(cell) else len(cell.split()) for cell in line.values())
        are_names = all(is_name(cell) or knows(cell) for cell in line.values()) and words <= 1.5 * len(line)
        is_first = all(len(other) < len(line) for other in lines[:number])
        recurs = any(fold(cell) in map(fold, under[column]) for column, cell in line.items())
        # Names that nobody knows must stand out twice: from sentences, from numbers, or from values that repeat.
        stand_out = sum(len(set(cells)) < len(cells) or not all(map(is_name, cells)) for cells in under.values()) > 1
        could_head = any(map(knows, line.values())) or (stand_out and (is_tight or len(line) > 2))
        if recurs or not (are_names and is_first and could_head):
            return None
    return Header(heads_columns, known, is_tight, len(line), -number)
