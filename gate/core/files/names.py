"""The names of columns and values, as people vary them."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """One spelling for `Prompt ID`, `prompt-id` and `prompt_id`. Digits stay apart: `1-11` is not `11-1`."""
    plain = unicodedata.normalize("NFKC", name).strip("\ufeff\u200b. ").casefold()
    return re.sub(r"((?:(?<=\d)[\s_-]+|^-)(?=\d))|[\s_-]+", lambda found: "-" if found[1] else "", plain)


def is_name(cell: str) -> bool:
    """Whether this could head a column. What could not may be a prompt, so no message quotes it."""
    return bool(re.fullmatch(r'(?=.*[^\W\d])[^?!,;。？।{}"`]{1,40}(?<!\.)', cell.strip())) and len(cell.split()) <= 3


def is_sentence(cell: str) -> bool:
    return bool(re.search(r"[^\W\d]", cell)) and not is_name(cell)
