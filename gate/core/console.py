"""Everything that reaches a terminal or a CI log passes through here, and stays text."""

import errno
import os
import re
import sys
import traceback
from typing import TextIO

import click

from gate.core.text import defuse_commands, printable

_COLOUR = re.compile(r"(\x1b\[\d{1,2}m)")


def open_closed_streams() -> None:
    """After `>&-` Python has no stream to write to, and the next file that is opened would take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: PTH123, SIM115


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def show(text: str, *, colour: bool = False) -> None:
    """Print a result on standard output."""
    pieces = _COLOUR.split(text) if colour else [text]
    _write(sys.stdout, "".join(piece if i % 2 else printable(piece) for i, piece in enumerate(pieces)))


def show_json(document: str) -> None:
    # An escape keeps the value and hides the sequence from a runner.
    _write(sys.stdout, document.replace("##[", "#\\u0023["))


def say(text: str | None) -> None:
    """Print progress or advice, if there is any, on standard error."""
    if text is not None:
        _write(sys.stderr, printable(text))


def debug_trace(error: BaseException) -> None:
    if os.environ.get("SAFETY_GATE_DEBUG"):
        say("".join(traceback.format_exception(error)))


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None or stream.closed:
        return
    encoding = stream.encoding or "utf-8"
    try:
        click.echo(defuse_commands(text).encode(encoding, "replace").decode(encoding), stream, color=True)
    except OSError as error:
        # That nobody is reading (`| head`) must not change the exit status. Windows calls a closed pipe EINVAL.
        if error.errno not in (errno.EPIPE, errno.EBADF, errno.EINVAL):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
