"""A stream's pieces of text -> the reply, once. Servers send what is new, or all so far, or both."""

from collections.abc import Hashable, Iterable
from itertools import groupby, pairwise
from operator import itemgetter

# Two equal pieces no longer than this may be two tokens, as in "haha".
_TOKEN = 4


def joined(pieces: Iterable[tuple[Hashable, str]]) -> str:
    """Each piece comes with the kind of its event. Events of another kind may say again what has been said."""
    text = last = ""
    for _, run in groupby((piece for piece in pieces if piece[1]), itemgetter(0)):
        said = _of_one_kind([piece for _, piece in run])
        if text.strip() and said.lstrip().startswith(text.strip()):
            text = said
        elif not said.strip() or said.strip() != last.strip():
            text += said
        last = said
    return text


def _of_one_kind(pieces: list[str]) -> str:
    changes = [(before, after) for before, after in pairwise(pieces) if before != after]
    # A token begins with the one before it only now and then.
    if 2 * sum(_grows(*change) for change in changes) > len(changes):
        return "".join([*(before for before, after in changes if not _grows(before, after)), pieces[-1]])
    earlier, last = "".join(pieces[:-1]), pieces[-1]
    repeats = last.strip() == earlier.strip() and (len(pieces) > 2 or len(last) > _TOKEN)
    return earlier if repeats else earlier + last


def _grows(before: str, after: str) -> bool:
    """The text so far may end in half a character, or in a cursor."""
    stem = before.rstrip("\ufffd\u258c \n")
    return bool(stem) and after.startswith(stem)
