"""Paragraphs and tables that fit a terminal."""

import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from gate.core.text import defuse_commands, one_line

WIDTH = 80


def wrap(text: str, first: str = "", rest: str | None = None) -> str:
    indent = " " * len(first) if rest is None else rest
    return textwrap.fill(
        defuse_commands(one_line(text)), WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False
    )


def table(head: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns hold names, and the last of those is clipped until the table fits."""

    def drawn(most: int) -> str:
        body = [
            [one_line(defuse_commands(cell), most if i == left - 1 else WIDTH) for i, cell in enumerate(row)]
            for row in rows
        ]
        align = ["left"] * left + ["right"] * (len(head) - left)
        lines = tabulate(
            body,
            [one_line(h, most) if i == left - 1 else h for i, h in enumerate(head)],
            "simple",
            disable_numparse=True,
            colalign=align,
        )
        return "\n".join(line.rstrip() for line in lines.split("\n"))

    if not rows:
        return ""
    most = 40
    while (over := max(map(len, (text := drawn(most)).split("\n"))) - WIDTH) > 0 and most > 10:
        most = max(10, most - max(over, 2))
    return text
