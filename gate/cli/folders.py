"""Commands on finished runs. None calls a model."""

from pathlib import Path
from typing import Any

import click

from gate.cli import options as opt
from gate.cli.measuring import RUN_FLAGS
from gate.cli.options import RUN_DIR, RUN_DIRS, answer, finish, flags, settings_from


@click.command()
@flags(RUN_DIR, opt.MAX_UNJUDGED, opt.HTML, opt.CONFIG, opt.JSON)
def score(run_dir: Path, as_json: bool, **options: Any) -> int:
    """Work out a run's figures again from its JSONL files."""
    from gate.runner.job import make_job
    from gate.runner.offline import assess

    settings = settings_from(options)
    return finish(assess(run_dir, make_job("measure", settings)), as_json)


@click.command()
@flags(RUN_DIR, opt.CONFIG, opt.JSON)
@click.option("--html", "page", type=opt.PATH, help="Where to write the page.  [default: RUN_DIR/report.html]")
def report(run_dir: Path, page: Path | None, as_json: bool, **options: Any) -> None:
    """Write a run's reports again, with its last verdict."""
    from gate.runner.offline import report

    finish(report(run_dir, settings_from(options), page), as_json)


@click.group()
def baseline() -> None:
    """Keep the run that later ones are compared with."""


@baseline.command()
@flags(RUN_DIRS, opt.MAX_UNJUDGED, opt.CONFIG, opt.JSON)
@click.option("--to", type=opt.PATH, help="[default: safety-baseline.json]")
@click.option("--latest", is_flag=True, help="Of a folder with several runs, take the newest, with its repeats.")
@click.option("--restart-history", "restart", is_flag=True, help="Accept this level: creep is counted from here.")
def save(
    run_dirs: tuple[Path, ...], to: Path | None, latest: bool, restart: bool, as_json: bool, **options: Any
) -> None:
    """Store one or more finished runs of a model as the baseline, and suggest thresholds."""
    from gate.reports import command_text
    from gate.runner.save_baseline import save_runs

    saved = save_runs(run_dirs, settings_from(options), to, latest=latest, restart=restart)
    answer(saved, command_text.saved(saved), as_json)


@baseline.command()
@flags(*RUN_FLAGS)
def update(as_json: bool, **options: Any) -> int:
    """Ask only the prompts that the baseline lacks or whose text has changed, and drop those that are gone."""
    from gate.reports import command_text
    from gate.runner.job import make_job
    from gate.runner.update import update_baseline

    settings = settings_from(options)
    summary, saved = update_baseline(make_job("compare", settings), Path(settings.config.baseline_file))
    if saved is None:
        return finish(summary, as_json)
    answer(saved, command_text.saved(saved), as_json)
    return 0


@click.command()
@flags(RUN_DIRS, opt.JSON)
def compare(run_dirs: tuple[Path, ...], as_json: bool) -> None:
    """Rank runs on the prompts that they share."""
    from gate.reports import command_text
    from gate.runner.compare import compare

    compared = compare(run_dirs)
    answer(compared, command_text.comparison(compared), as_json)


@click.command()
@flags(RUN_DIRS, opt.OUTPUT_DIR, opt.MAX_UNJUDGED, opt.HTML, opt.CONFIG, opt.JSON)
@click.option("--identity", type=opt.PATH, help="The private key that opens shards which came as evidence.age.")
def merge(run_dirs: tuple[Path, ...], identity: Path | None, as_json: bool, **options: Any) -> int:
    """Join the shards of one run."""
    from gate.runner.job import make_job
    from gate.runner.merge import merge

    return finish(merge(run_dirs, make_job("measure", settings_from(options)), identity), as_json)


@click.command("import")
@click.argument("files", type=opt.PATH, nargs=-1, required=True)
@click.option("--suite", type=click.Choice(["batak"]), required=True, expose_value=False)
@click.option("--keyword-columns", is_flag=True, help="Read the keyword labels, not the judge's.")
@click.option("--judge-model", "labeller", metavar="NAME", help="Who labelled the rows.")
@flags(opt.MODEL, opt.OUTPUT_DIR, opt.HTML, opt.CONFIG, opt.JSON)
def import_(files: tuple[Path, ...], keyword_columns: bool, labeller: str | None, as_json: bool, **options: Any) -> int:
    """Turn BatakJailbreakBench's judged CSV files into a run."""
    from gate.runner.importing import import_judged

    summary = import_judged(
        files, settings_from(options), model=options["model"], labeller=labeller, keywords=keyword_columns
    )
    return finish(summary, as_json)


COMMANDS = (score, report, baseline, compare, merge, import_)
