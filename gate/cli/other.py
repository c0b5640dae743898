"""Commands that inform, or help to start."""

import os
from pathlib import Path

import click

from gate.cli import options as opt
from gate.cli.options import answer, flags


@click.command()
@flags(opt.JSON)
def suites(as_json: bool) -> None:
    """The built-in suites: their size, languages, licence and metrics."""
    from gate.cli.info import listing

    answer(*listing(), as_json)


@click.command()
@flags(opt.JSON)
def judges(as_json: bool) -> None:
    """The judges whose agreement has been published."""
    from gate.core import assets
    from gate.reports import command_text

    answer(assets.cohort().model_dump(include={"credit", "judges"}), command_text.judges(assets.cohort()), as_json)


@click.command()
@flags(opt.JSON)
def cohort(as_json: bool) -> None:
    """The 18 models that BanglaSafe's authors measured."""
    from gate.core import assets
    from gate.reports import command_text

    answer(assets.cohort().model_dump(include={"credit", "models"}), command_text.models(assets.cohort()), as_json)


@click.command()
@flags(opt.JSON)
def info(as_json: bool) -> None:
    """Versions, suites and rubric hashes."""
    from gate.cli.info import about
    from gate.reports import command_text

    facts = about(os.environ)
    answer(facts, command_text.as_yaml(facts), as_json)


@click.command()
@click.option("--output-dir", type=opt.PATH, default="results/demo", show_default=True)
@click.option("--serve", metavar="[HOST:]PORT", help="Only run the scripted endpoint, until stopped.")
def demo(output_dir: Path, serve: str | None) -> None:
    """A tour against a scripted endpoint. Needs no key and no network."""
    from gate.demo import tour

    if serve:
        tour.serve(output_dir, serve)
    else:
        tour.show(output_dir)


COMMANDS = (suites, judges, cohort, info, demo)
