"""Commands that call models, and `plan`, which says what they would take."""

import os
from pathlib import Path
from typing import Any

import click

from gate.cli import options as opt
from gate.cli.options import answer, finish, flags, settings_from
from gate.core import console
from gate.settings.table import unused

RUN_FLAGS = (*opt.TARGET, *opt.JUDGE, *opt.SAMPLE, *opt.GATE, *opt.CALLS, opt.HTML, opt.CONFIG, opt.JSON)


@click.command()
@flags(*RUN_FLAGS, opt.flag("stage"), opt.flag("repeat"))
def run(as_json: bool, **options: Any) -> int:
    """Query the model, judge its replies, and report. No verdict.

    So --max, --min and --fail-fast do nothing here. They are for `check`.
    """
    from gate.runner import check as commands

    console.say(unused("run", options))
    return finish(commands.run(options, os.environ), as_json)


@click.command()
@click.argument("run_dir", type=opt.PATH, required=False)
@flags(*RUN_FLAGS)
def check(run_dir: Path | None, as_json: bool, **options: Any) -> int:
    """The gate: set a run against the thresholds and the baseline.

    With RUN_DIR it works offline. Without, it first makes a run, as `run` would.
    """
    from gate.runner import check as commands

    console.say(unused("check RUN_DIR" if run_dir else "check", options))
    return finish(commands.check(run_dir, options, os.environ), as_json)


@click.command()
@flags(*opt.TARGET, *opt.JUDGE, *opt.SAMPLE, opt.BASELINE, opt.MARGIN, opt.CONFIG, opt.JSON)
def plan(as_json: bool, **options: Any) -> None:
    """What a run would cost, and what it could catch."""
    from gate.reports import command_text
    from gate.runner.plan import plan

    console.say(unused("plan", options))
    planned = plan(settings_from(options))
    answer(planned, command_text.plan(planned), as_json)


COMMANDS = (run, check, plan)
