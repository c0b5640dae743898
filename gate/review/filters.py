"""Which prompts a reader asked for: by facet, and by words in any spelling."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

from gate.core.errors import InputError, nearest
from gate.core.files.names import fold

FACETS = ("suite", "category", "condition", "label")
# Bengali, Hindi and Thai vowel signs are not among these: there they make another word.
_OPTIONAL = re.compile(
    "[\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff"  # Joiners and other invisible characters.
    "\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7"  # Accents, and Hebrew points.
    "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed]"  # Arabic vowel marks, and the stretching stroke.
)
# Bengali's khanda ta is also typed with a joiner, and Persian and Arabic keyboards differ in these letters.
_SAME_LETTER = {
    "\u09ce": "\u09a4\u09cd",
    "\u0671": "\u0627",
    "\u0649": "\u064a",
    "\u06cc": "\u064a",
    "\u06a9": "\u0643",
}


def folded(text: str) -> str:
    """One spelling, whichever keyboard typed it."""
    text = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, same in _SAME_LETTER.items():
        text = text.replace(letter, same)
    return text


@dataclass(frozen=True)
class Filters:
    """A prompt must match one value of each facet that is set, and hold every word of the search."""

    suite: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    condition: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    search: str = ""

    def among(self, values: Mapping[str, Iterable[str]]) -> "Filters":
        """As the run spells them. A misspelt one must not look like a run with nothing wrong."""

        def known(name: str, given: str) -> str:
            found = [value for value in values[name] if fold(value) == fold(given)]
            if not found:
                raise InputError(f"--{name} {given}: this run has no such {name}. {nearest(given, values[name])}")
            return given if given in found else found[0]

        return Filters(**{f: tuple(known(f, given) for given in getattr(self, f)) for f in FACETS}, search=self.search)


def occurrences(search: str, text: str) -> Iterator[str]:
    """The words of the search, as this text spells them."""
    letters = list(map(folded, text)) if search else []
    ends = list(accumulate(map(len, letters)))
    for word in folded(search).split():
        for found in re.finditer(re.escape(word), "".join(letters)):
            last = ends[bisect_left(ends, found.end())]
            yield text[bisect_right(ends, found.start()) : bisect_right(ends, last)]
