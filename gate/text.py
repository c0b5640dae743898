"""Small pure helpers for text that comes from outside, and for numbers shown to people."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_LINE_LIKE = re.compile("[\x85\u2028\u2029\ud800-\udfff]")
_COMMAND = re.compile(r"^(\s*):(?=:)", re.MULTILINE)
# Shorter keys are placeholders such as "local" or "EMPTY"; hiding those would garble ordinary words.
SHORTEST_SECRET = 8


def well_formed(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold and many servers refuse."""
    return _SURROGATE.sub("\ufffd", text)


def tidy(text: str) -> str:
    """The same text whichever editor saved it: LF line ends, no space around."""
    return well_formed(text).replace("\r\n", "\n").strip()


def digest(text: str) -> str:
    """The first 16 hex digits of the SHA-256, as banglasafe writes them."""
    return hashlib.sha256(well_formed(text).encode()).hexdigest()[:16]


def digest_of(value: Any) -> str:
    return digest(json.dumps(value, sort_keys=True, default=str))


def json_line(value: Any) -> str:
    """JSON with readable Bengali that no reader will split into two lines."""
    return _LINE_LIKE.sub(lambda m: f"\\u{ord(m[0]):04x}", json.dumps(value, ensure_ascii=False))


def printable(text: str) -> str:
    """Drop what could steer a terminal or break XML. Newlines, tabs and Bengali joiners stay."""
    return _CONTROL.sub(" ", well_formed(text))


def one_line(text: str, most: int = 2000) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= most else line[: most - 3] + "..."


def defuse_commands(text: str) -> str:
    """Break both forms of a CI runner's log commands."""
    return _COMMAND.sub(r"\1: ", text).replace("##[", "## [")


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return text


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate * 100:.1f}%"


def points(change: float | None) -> str:
    return "-" if change is None else f"{round(change * 100, 1) + 0.0:+.1f}"


def amount(value: float | None, gap: bool) -> str:
    """A rate as a percentage, a gap as signed points."""
    return points(value) if gap else percent(value)


def bound(value: float, gap: bool) -> str:
    """A limit as a user would write it."""
    return f"{round(value * 100, 4):g}{'pp' if gap else '%'}"


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 0.1 or cost == 0 else f"${cost:.4f}"


def public_url(url: str) -> str:
    """Without the two places where a key may sit."""
    return re.sub(r"//[^/]*@", "//", url).partition("?")[0]
