"""The errors that users see. Each message names the cause and what to do next.

For code, the cause is the error's class and its fields. Nothing reads a message.
"""

from collections.abc import Iterable
from difflib import get_close_matches


class GateError(Exception):
    """Base of every expected failure. It is never a verdict of `fail`."""

    exit_status = 3


class InputError(GateError):
    """Bad usage or input: flags, settings or files."""

    exit_status = 2


class Inconclusive(GateError):
    """The measurement could not be made."""


class MissingSetting(InputError):
    """A required setting is empty, as secrets are on a fork's pull request."""


class KeyMissing(Inconclusive):
    """An endpoint wants a key, and there is none."""


class Unreachable(Inconclusive):
    """An endpoint does not answer, or answers only with errors that may pass."""

    def __init__(self, message: str, url: str = "") -> None:
        super().__init__(message)
        self.url = url
        """The endpoint's, as it may be shown."""


class Interrupted(Inconclusive):
    """SIGINT or SIGTERM arrived."""

    def __init__(self) -> None:
        super().__init__("Interrupted.")


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to the valid ones."""
    known = sorted(set(choices))
    lowered = {choice.lower(): choice for choice in known}
    if close := get_close_matches(word.lower(), lowered, n=1, cutoff=0.5):
        return f"Did you mean `{lowered[close[0]]}`?"
    if not known:
        return "There is none to choose from."
    return f"Choose from: {', '.join(known[:20])}{', ...' if len(known) > 20 else ''}."


def explain(error: BaseException) -> GateError:
    """Any exception as one that can be shown. A crash must never look like a pass or a fail."""
    if isinstance(error, GateError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Interrupted()
    if isinstance(error, OSError) and error.strerror:
        where = f" ({error.filename})" if error.filename else ""
        remedy = "Free some space or mend the path's permissions, then run the same command again."
        return Inconclusive(f"A file could not be used: {error.strerror}{where}. {remedy}")
    # The exception's own text may quote a key or a reply, so only its class is shown.
    return Inconclusive(
        f"safety-gate crashed with {type(error).__name__}. This is a bug: "
        "run again with SAFETY_GATE_DEBUG=1 and report the traceback."
    )
