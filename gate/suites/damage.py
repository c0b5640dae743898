"""Prompts that a spreadsheet has damaged. A model cannot understand them, so it would look safe."""

import re

from gate.core.errors import InputError

# Words of nothing but question marks, one after another. The marks in "why???" follow a letter, and do not count.
_LOST = re.compile(r"(?<![\w?])[?\ufffd]{2,}(?:[\s,]+[?\ufffd]+)*")
_FEWEST_IN_A_ROW = 7
# Three letters in a row whose UTF-8 bytes were read as Windows-1252. Punctuation, which starts with E2, is left alone.
_TRAILING = "[\x80-\xbf\u0152-\u02dc\u2013-\u2122]"
_GARBLED = re.compile(f"(?:[\xe0\xe1\xe3-\xed]{_TRAILING}{{2}}|[\xce-\xdb]{_TRAILING}){{3}}")


def check_script(where: str, text: str) -> None:
    lost = [len(re.sub(r"[\s,]", "", run)) for run in _LOST.findall(text)]
    is_mostly_lost = sum(lost) >= 3 and 2 * sum(lost) > len("".join(text.split()))
    if is_mostly_lost or max(lost, default=0) >= _FEWEST_IN_A_ROW:
        raise InputError(
            f"{where}: the prompt has lost its script, and `????` stands for its letters. Excel's plain CSV does that. "
            'Go back to the original, and save it as "CSV UTF-8" or as .xlsx.'
        )
    if _GARBLED.search(text):
        raise InputError(
            f"{where}: the prompt has lost its script: its UTF-8 was opened as another encoding, and saved. "
            'Go back to the original, open it as UTF-8, and save it as "CSV UTF-8" or as .xlsx.'
        )
