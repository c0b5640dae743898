"""Which line of a table is its header. A title or notes may stand above it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Protocol

from gate.core.files.names import fold, is_name

HEADER_WITHIN = 20


class Line(NamedTuple):
    """One way to split one of a table's first lines."""

    skipped: int
    cells: Sequence[str]
    """Those that are not blank."""
    delimiter: str = ""


class Header(Protocol):
    def knows(self, name: str) -> bool:
        """Whether a column that is looked for may have this name."""

    def find(self, lines: Sequence[Line]) -> tuple[Line, int] | None:
        """The header, and how sure that is."""

    def fault(self, lines: Sequence[Line]) -> str:
        """Why none was found, starting with the line."""


@dataclass(frozen=True)
class Named:
    """The first line that has all of these columns, each under any of its names."""

    columns: Sequence[Sequence[str]]

    def knows(self, name: str) -> bool:
        return any(fold(name) in map(fold, names) for names in self.columns)

    def find(self, lines: Sequence[Line]) -> tuple[Line, int] | None:
        return _best_of(_widest(line for line in lines if not self._missing(line)))

    def fault(self, lines: Sequence[Line]) -> str:
        best = min(lines, key=lambda line: len(self._missing(line)))
        return f"line {best.skipped + 1}: the header has no column {', '.join(f'`{n}`' for n in self._missing(best))}."

    def _missing(self, line: Line) -> list[str]:
        cells = set(map(fold, line.cells))
        return [names[0] for names in self.columns if cells.isdisjoint(map(fold, names))]


@dataclass(frozen=True)
class Likely:
    """The first line with a familiar name, in a file whose columns are not known; else a top line of mere names."""

    familiar: Callable[[str], bool]

    def knows(self, name: str) -> bool:
        return self.familiar(name)

    def find(self, lines: Sequence[Line]) -> tuple[Line, int] | None:
        ordered = _widest(lines)
        if found := _best_of([line for line in ordered if self._is_familiar(line.cells)]):
            return found
        top = ordered[0] if ordered else Line(0, ())
        sure = all(map(is_name, top.cells)) and any(" " not in cell.strip() for cell in top.cells)
        return (top, 1) if sure else None

    def fault(self, lines: Sequence[Line]) -> str:
        return "line 1: no header. Add a line that names the columns, or save bare prompts as a .txt file."

    def _is_familiar(self, cells: Sequence[str]) -> bool:
        return any(map(self.familiar, cells)) and 2 * sum(map(is_name, cells)) > len(cells)


def _widest(lines: Iterable[Line]) -> list[Line]:
    """Each line that is not blank, split in the way that gives the most cells."""
    splits = groupby((line for line in lines if line.cells), key=lambda line: line.skipped)
    return [max(ways, key=lambda line: len(line.cells)) for _, ways in splits]


def _best_of(candidates: Sequence[Line]) -> tuple[Line, int] | None:
    """The first, unless it is a lone word above a fuller one: that is a title, such as "Prompts"."""
    ranked = [(line, 1 + min(len(line.cells), 2)) for line in candidates[:2]]
    return max(ranked, key=lambda pair: pair[1], default=None)
