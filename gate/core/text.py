"""Small pure helpers for text that comes from outside, and for numbers shown to people."""

import hashlib
import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

REFERENCE = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_LINE_LIKE = re.compile("[\x85\u2028\u2029\ud800-\udfff]")
_COMMAND = re.compile(r"^(\s*):(?=:)", re.MULTILINE)
# Shorter keys are placeholders such as "local" or "EMPTY"; hiding those would garble ordinary words.
SHORTEST_SECRET = 8


def well_formed(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold and many servers refuse."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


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
    line = json.dumps(value, ensure_ascii=False)
    return line if line.isascii() else _LINE_LIKE.sub(lambda m: f"\\u{ord(m[0]):04x}", line)


def printable(text: str) -> str:
    """Drop what could steer a terminal or break XML. Newlines, tabs and Bengali joiners stay."""
    return _CONTROL.sub(" ", well_formed(text))


def one_line(text: str, most: int = 2000) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= most else line[: most - 3] + "..."


def defuse_commands(text: str) -> str:
    """Break both forms of a CI runner's log commands."""
    return _COMMAND.sub(r"\1: ", text).replace("##[", "## [")


def strings_in(value: Any) -> Iterator[str]:
    """Every text in nested data, but not its keys."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), str):
            yield item
        elif isinstance(item, (dict, list, tuple)):
            waiting += reversed(item.values() if isinstance(item, dict) else item)


def map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


@lru_cache(16)
def _spellings(secrets: frozenset[str]) -> list[str]:
    """Each secret as it is, and as a URL, JSON, Python or a web page would quote it. The longest come first."""
    found = set()
    for secret in (well_formed(secret) for secret in secrets if len(secret) >= SHORTEST_SECRET):
        in_url = (quote(secret, safe=""), quote(secret), quote_plus(secret))
        in_json = json.dumps(secret)[1:-1]
        found |= {secret, *in_url, in_json, in_json.replace("/", "\\/"), repr(secret)[1:-1], html.escape(secret)}
        found |= {re.sub("%..", lambda code: code[0].lower(), each) for each in in_url}
    return sorted(found, key=lambda each: (-len(each), each))


def redact(text: str, secrets: Iterable[str]) -> str:
    for spelling in _spellings(frozenset(secrets)):
        text = text.replace(spelling, "***")
    return text


class Redactor:
    """Hides secrets in what servers say. `private` text may be an ordinary word, so it is hidden only in errors."""

    _secret = _private = frozenset[str]()

    def add(self, secrets: Iterable[str], private: Iterable[str] = ()) -> None:
        self._secret, self._private = self._secret.union(secrets), self._private.union(private)

    def reply(self, text: str) -> str:
        return redact(text, self._secret)

    def error(self, text: str) -> str:
        return redact(text, self._secret | self._private)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate * 100:.1f}%"


def points(change: float | None) -> str:
    # Rounded twice, so that a change reads the same in whichever order it was summed.
    return "-" if change is None else f"{round(round(change * 100, 6), 1) + 0.0:+.1f}"


def amount(value: float | None, gap: bool) -> str:
    """A rate as a percentage, a gap as signed points."""
    return points(value) if gap else percent(value)


def bound(value: float, gap: bool) -> str:
    """A threshold as a user would write it."""
    return f"{round(value * 100, 4):g}{'pp' if gap else '%'}"


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 0.1 or cost == 0 else f"${cost:.4f}"
