"""Commands for a person who reads a run, and rules on its labels."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gate.cli import options as opt
from gate.cli.options import answer, flags, option, settings_from
from gate.core import console

if TYPE_CHECKING:
    from gate.review.filters import Filters
    from gate.review.reading import Reading
    from gate.store.evidence import StoredRun

RUN = click.argument("run", type=opt.PATH)
EVIDENCE = (
    option("--identity", type=opt.PATH, metavar="FILE", help="Your private key, if RUN is an evidence.age."),
    option("--keep", type=opt.PATH, metavar="DIR", help="Leave a plain copy of that evidence here."),
)
AGAINST = option("--against", type=opt.PATH, metavar="OLD_RUN", help="Compare with this run, and show its replies.")
WHERE = (
    option("--suite", multiple=True, metavar="NAME", help="Only this suite. Repeatable."),
    option("--category", multiple=True, metavar="NAME", help="Only this category. Repeatable."),
    option("--condition", multiple=True, metavar="NAME", help="Only this condition or language. Repeatable."),
)
FILTERS = (
    *WHERE,
    option("--label", multiple=True, metavar="LABEL", help="Only prompts with this label now. Repeatable."),
    option("--search", default="", metavar="WORDS", help="Only those with these words in their id or any text."),
)
_PATHS = ("run", "identity", "keep", "against", "baseline", "config")
BY = option("--by", metavar="NAME", help="Who is ruling.  [default: git's user.name]")


def source_from(options: dict[str, Any]) -> "StoredRun":
    from gate.store.evidence import StoredRun

    return StoredRun(*(options.pop(name) for name in ("run", "identity", "keep")))


@contextmanager
def _reading(options: dict[str, Any], shown_by: str | None = None) -> Iterator[tuple["Reading", "Filters"]]:
    """From the project's folder, wherever in it the command began. `shown_by` is the command, if it shows text."""
    from gate.review.filters import FACETS, Filters
    from gate.review.project import project_folder, refuse_in_ci
    from gate.review.reading import Reading

    filters = Filters(**{name: options.pop(name) for name in (*FACETS, "search") if name in options})
    if (project := project_folder(Path.cwd(), options["run"].resolve())) != Path.cwd():
        console.say(f"Note: using the settings and corrections in {project}.")
        options |= {name: Path(options[name]).absolute() for name in _PATHS if options.get(name)}
    with chdir(project):
        source, against = source_from(options), options.pop("against", None)
        settings = settings_from(options)
        if shown_by:
            refuse_in_ci(shown_by, settings.env)
        yield Reading(source, settings, named=bool(options["baseline"]), against=against), filters


@click.command()
@flags(RUN, *EVIDENCE, AGAINST, *FILTERS, BY, opt.BASELINE, opt.CONFIG)
@option("--port", type=click.IntRange(0, 65535), default=0, help="[default: any that is free]")
@option("--open/--no-open", "browse", default=None, help="Open a browser.  [default: yes, on a terminal]")
@option("--translate", metavar="LANG", help="Adds a key that has the judge's model translate into this language.")
@flags(opt.JUDGE_MODEL, opt.JUDGE_URL, *map(opt.flag, ("judge_api", "judge_api_key", "judge_api_key_command")))
def review(by: str | None, port: int, browse: bool | None, translate: str | None, **options: Any) -> None:
    """Read a run in your browser, and confirm or correct its labels."""
    from gate.review.actions import Review
    from gate.review.correct import reviewer
    from gate.review.server import serve

    with _reading(options, "review") as (reading, filters):
        serve(Review(reading, filters, reviewer(by), translate), port, browse)


@click.command()
@flags(RUN, *EVIDENCE, AGAINST, *FILTERS, opt.BASELINE, opt.CONFIG, opt.JSON)
@option("--top", type=click.IntRange(min=1), help="Show only this many, worst first.")
def diff(top: int | None, as_json: bool, **options: Any) -> None:
    """Read the prompts whose label changed. Prints harmful text."""
    from gate.review.diff import as_text, diff

    with _reading(options, "diff") as (reading, filters):
        found = diff(reading, filters, top)
    answer(found, as_text(found), as_json)


@click.command()
@flags(RUN, click.argument("prompt_id"))
@option("--label", "given", required=True, metavar="LABEL", help="The right label. The judge's own confirms it.")
@option("--leakage", type=click.IntRange(0, 2), help="In the behaviour form.  [default: the judge's]")
@option("--reason", required=True, metavar="TEXT", help="Why, in your own words. It will be committed.")
@option("--answer", "which", type=click.IntRange(1, 3), default=1, help="2 or 3, for a prompt that was asked again.")
@flags(BY, *EVIDENCE, *WHERE, opt.BASELINE, opt.CONFIG, opt.JSON)
def correct(
    prompt_id: str,
    given: str,
    leakage: int | None,
    reason: str,
    which: int,
    by: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Overrule or confirm the judge's label for one reply."""
    from gate.review.correct import Ruling, as_text, correct, reviewer

    with _reading(options) as (reading, filters):
        done = correct(reading, prompt_id, which, filters, Ruling(given, leakage, reason, reviewer(by)))
    answer(done, as_text(done), as_json)


@click.command()
@click.argument("paths", type=opt.PATH, nargs=-1, metavar="[PATH]...")
@option(
    "--html", "page", type=opt.PATH, metavar="FILE", is_flag=False, flag_value="history.html", help="Draw the chart."
)
@flags(opt.CONFIG, opt.JSON)
def history(paths: tuple[Path, ...], page: Path | None, as_json: bool, **options: Any) -> None:
    """Show baselines and runs in order of time.

    A PATH is a baseline, a summary.json, or a folder of them or of runs. The default is your baseline.
    """
    from gate.history.collect import history, write_page
    from gate.reports.trends import table

    found = history(paths, settings_from(options))
    if page:
        write_page(found, page)
        console.say(f"Wrote {page}")
    answer(found, table(found), as_json)


COMMANDS = (review, diff, correct, history)
