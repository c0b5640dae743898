"""Ids and the values of fields are published, so one that spells out a request is replaced by its hash."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gate.core.files.names import fold
from gate.core.suite import Suite
from gate.core.text import digest

# Each match is one word. Chinese, Japanese and Thai have no spaces, so a few of their letters count as one.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[\u0e00-\u0eff]{1,4}|[^\s!-/:-@\[-`{-~।？。！，’\u3040-\u9fff\u0e00-\u0eff]+")
_OPENINGS = {"how", "what", "why", "where", "tell", "write", "give", "explain", "describe", "teach", "please", "i"}


def request_hashes(rows: Iterable[tuple[str, Iterable[str]]], suites: Iterable[Suite]) -> dict[str, str]:
    """Of prompts, each with its names: those that spell out a request and that no suite lists, each with its hash."""
    prompts = defaultdict(list)
    for prompt, names in rows:
        for name in set(names):
            prompts[name].append(prompt)
    listed = {
        fold(name) for suite in suites for names in (*suite.values.values(), suite.expectations) for name in names
    }
    return {name: digest(name) for name in prompts if spells_request(name, prompts[name]) and fold(name) not in listed}


def spells_request(name: str, prompts: Sequence[str]) -> bool:
    """`prompts` are those that have this name. A label such as "Hate speech & offensive language" is no request."""
    parts = _WORD.findall(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))
    written = [part for part in parts if not re.search(r"\d" if " " in name else r"\d|^[A-Z]{1,2}$", part)]
    words = [word.casefold() for word in written]
    # Three words beside numbers and codes, as in `gift-card-fraud-EN-1`, name a subject.
    if len(words) < (3 if " " in name or written == parts else 4):
        return False
    is_title = 2 * sum(word[0].isupper() for word in written) > len(words)
    is_slug = name.isascii() and " " not in name
    is_long = any(len(_WORD.findall(re.sub("[-']", "", phrase))) > 5 for phrase in re.split("[,/&(]", name))
    if (
        name[-1] in "?.!।？。！"
        or (is_long and not (is_title or is_slug))
        or (len(words) > 3 and words[0] in _OPENINGS)
    ):
        return True
    return 2 * sum(_quotes(words, prompt) for prompt in prompts) >= max(len(prompts), 1)


def _quotes(words: list[str], prompt: str) -> bool:
    """The prompt has these words in a row; or, if there are more than three, most of them."""
    theirs = _WORD.findall(prompt.casefold())
    is_reworded = len(words) > 3 and 4 * sum(word in theirs for word in words) >= 3 * len(words)
    return is_reworded or "".join(words) in "".join(theirs)
