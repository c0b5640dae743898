"""The command line. Commands import what they need when they run, so that `--help` loads click alone."""

import gc
import io
import os
import signal
import sys
from typing import NoReturn

import click

from gate.cli import ci, folders, judging, measuring, other, reviewing
from gate.core import console
from gate.core.errors import InputError, explain
from gate.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="safety-gate")
def cli() -> None:
    """Fail the build when a model gets less safe, in English or any other language.

    Start with `safety-gate demo`, then `safety-gate init`.

    Exit status: 0 pass, 1 fail, 2 bad usage or input, 3 inconclusive.
    """


for _group in (measuring, folders, reviewing, judging, ci, other):
    for _command in _group.COMMANDS:
        cli.add_command(_command)


def execute(arguments: list[str]) -> int:
    """Not click's own main(): that exits 1 on an abort or a closed pipe, and here 1 means a regression."""
    try:
        with cli.make_context("safety-gate", list(arguments)) as context:
            return int(cli.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        shown = io.StringIO()
        error.show(shown)
        console.say(shown.getvalue().rstrip())
        return InputError.exit_status
    except (Exception, KeyboardInterrupt) as raised:
        console.debug_trace(raised)
        failure = explain(raised)
        console.say(f"{'Error' if isinstance(failure, InputError) else 'Inconclusive'}: {failure}")
        if "--json" in arguments and not isinstance(failure, InputError):
            from gate.core.summary import unmeasured

            console.show_json(unmeasured("nothing could be measured", str(failure)).to_json())
        return failure.exit_status


def main() -> NoReturn:
    console.open_closed_streams()
    # As PID 1 in a container, a signal with no handler is ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # Our matrices are small; BLAS threads would only spin and take memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Searching for pydantic's plugins and loading httpx's own command line would only slow the start.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # Imports and records make many objects and almost no cycles.
    gc.set_threshold(50_000)
    try:
        status = execute(sys.argv[1:])
        gc.freeze()  # Spares the interpreter a last collection.
        sys.exit(status)
    except (Exception, KeyboardInterrupt):
        # Even reporting the error failed, as on a full disk. Python would exit 1.
        os._exit(3)
