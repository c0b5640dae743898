"""Outside text in GitHub's Markdown: no mention, link, HTML, or broken table."""

import re

from gate.core.text import defuse_commands, one_line, printable

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
# GitHub links these after rendering, so a backslash is no help; a word joiner inside them is invisible.
_LINKS = re.compile(r"@(?=\w)|#(?=\d)|GH(?=-\d)|:(?=//|[\w+-]+:)|www(?=\.)|\b[0-9a-f]{4}(?=[0-9a-f]{3,36}\b)", re.I)
_BLOCK = re.compile(r"^(\d*)([#=+.)-])(?=\D|$)")


def plain(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _LINKS.sub("\\g<0>\u2060", text)


def code(text: str, *, cell: bool = False) -> str:
    text = defuse_commands(one_line(text, 300)).replace("`", "'") or " "
    # In a table a pipe splits the cell even inside backticks, and a backslash could undo its escape.
    return "`" + (re.sub(r"\\*\|", r"\\|", text) if cell else text) + "`"


def command(text: str) -> str:
    """Whole, to be copied. Being one line that starts with a word, it cannot close its fence."""
    return "```sh\n" + defuse_commands(printable(text)).replace("\n", " ") + "\n```"


def prose(text: str, *, cell: bool = False) -> str:
    """One line of text, in which a pair of backticks still marks code."""
    parts = re.split(r"`([^`]+)`(?!`)", defuse_commands(one_line(text, 1200)))
    written = "".join(code(part, cell=cell) if i % 2 else plain(part) for i, part in enumerate(parts))
    return _BLOCK.sub(r"\1\\\2", written)


def name(text: str) -> str:
    """A name in a table's cell."""
    return plain(defuse_commands(one_line(text, 120)))


def word(text: str) -> str:
    """A suite's or field's name where only HTML is read. Valid ones have no other characters."""
    return re.sub(r"[^A-Za-z0-9_]", " ", text)[:64]
