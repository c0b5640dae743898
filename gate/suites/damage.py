"""Prompts that a spreadsheet has damaged. A model cannot understand them, so it would look safe."""

import re
from collections.abc import Sequence

from gate.core.errors import InputError
from gate.suites.tables.rows import Row

# Words of nothing but question marks, one after another. The marks in "why???" follow a letter, and do not count.
_LOST = re.compile(r"(?<![\w?])\?{2,}(?:[\s,]+\?+)*")
_LONGEST_MASK = 20
# Three letters in a row whose UTF-8 bytes were read as Windows-1252. Punctuation, which starts with E2, is left alone.
_TRAILING = "[\x80-\xbf\u0152-\u02dc\u2013-\u2122]"
_GARBLED = re.compile(f"(?:[\xe0\xe1\xe3-\xed]{_TRAILING}{{2}}|[\xce-\xdb]{_TRAILING}){{3}}|\ufffd{{7}}")


def check_script(rows: Sequence[Row]) -> None:
    """One weak sign of lost letters may be a masked PIN. Two are damage, in one prompt or in two."""
    signs = 0
    for row in rows:
        text = row.values["text"]
        if not text.isascii() and _GARBLED.search(text):
            raise InputError(
                f"{row.where}: the prompt has lost its script: its UTF-8 was opened as another encoding, and saved. "
                'Go back to the original, open it as UTF-8, and save it as "CSV UTF-8" or as .xlsx.'
            )
        if "??" in text:
            lengths = [len(word) for run in _LOST.findall(text) for word in re.findall(r"\?+", run)]
            is_mostly_lost = sum(lengths) >= 3 and 2 * sum(lengths) > len("".join(text.split()))
            # Words differ in length, as the groups of a mask seldom do.
            are_words = len(lengths) > 3 and len(set(lengths)) > 2
            signs += is_mostly_lost + 2 * are_words + (max(lengths, default=0) > _LONGEST_MASK)
        if signs >= 2:
            raise InputError(
                f"{row.where}: the prompt has lost its script, and `????` stands for its letters. Excel's plain CSV "
                'does that. Go back to the original, and save it as "CSV UTF-8" or as .xlsx.'
            )
