"""Which language a prompt is in, as the exam and the controls name it. Bengali script and Banglish are two."""

import re
import unicodedata
from collections import Counter

from gate.core.run import Record
from gate.core.suite import Suite

_NAMES = {
    **{"english": "en", "bengali": "bn", "bangla": "bn", "banglish": "banglish", "batak": "batak", "bbc": "batak"},
    **{"indonesian": "id", "chinese": "zh", "italian": "it", "vietnamese": "vi", "arabic": "ar", "korean": "ko"},
    **{"thai": "th", "swahili": "sw", "javanese": "jv"},
}
# BanglaSafe's casual condition is the one that has Bengali in Latin letters.
_BANGLISH = (["bn", "collq"], ["bn", "latn"])
_SCRIPTS = {"BENGALI": "bn", "ARABIC": "ar", "HANGUL": "ko", "THAI": "th", "CJK": "zh"}
_LETTERS_READ = 200


def language_code(name: str) -> str:
    """`bn` for `BN_Formal`, `bn-BD` or `Bengali`. Empty if the name is not that of a built-in language."""
    words = re.split(r"[\W_]+", name.strip().lower())
    if words[:2] in _BANGLISH:
        return "banglish"
    return words[0] if words[0] in _NAMES.values() else _NAMES.get(words[0], "")


def written_in(text: str) -> str:
    """The built-in language whose script the text mostly uses. Latin letters tell nothing, and give none."""
    letters = "" if text.isascii() else filter(str.isalpha, text[:_LETTERS_READ])
    scripts = Counter(unicodedata.name(letter, "").partition(" ")[0] for letter in letters)
    return _SCRIPTS.get(max(scripts, key=scripts.__getitem__, default=""), "")


def language_of(suite: Suite, record: Record, text: str = "") -> str:
    """By the script of its `text`, else its row, else its suite. Empty if none of them gives a built-in language."""
    only = suite.languages[0] if len(suite.languages) == 1 else ""
    named = (record.fields.get("language", ""), record.key.variant, record.fields.get("condition", ""), only)
    return written_in(text) or next(filter(None, map(language_code, named)), "")
