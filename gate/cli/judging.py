"""Commands that ask only the judge."""

from pathlib import Path
from typing import Any

import click

from gate.cli import options as opt
from gate.cli.options import answer, finish, flags, option, settings_from
from gate.cli.reviewing import EVIDENCE, RUN, source_from


@click.command()
@flags(RUN, *EVIDENCE, *opt.JUDGE, *opt.ENDPOINT, opt.MODEL, opt.SUITE)
@option("--dataset", multiple=True, metavar="[NAME=]FILE", help="The suite's rows, if the replies lack their prompts.")
@flags(opt.BASELINE, opt.MAX_UNJUDGED, *opt.CALLS, opt.HTML, opt.CONFIG, opt.JSON)
def rejudge(as_json: bool, **options: Any) -> int:
    """Judge saved replies into a new run, which holds them unencrypted.

    RUN is a run's folder, its evidence, or a JSONL or CSV file of replies made elsewhere, with prompt_id and
    response_text. --model, --suite and --dataset describe such a file.
    """
    from gate.runner.rejudge import rejudge

    source = source_from(options)
    return finish(rejudge(source, settings_from(options)), as_json)


def _pairs(_: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs = [[side.strip() for side in value.split("=", 1)] for value in values]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise click.BadParameter(f"write it as {flag.metavar}.")
    return dict(pairs)


@click.command()
@click.argument("places", nargs=-1, required=True, metavar="xstest|FILE...|RUN")
@option("--limit", "most", type=click.IntRange(min=1), metavar="N", help="Judge a fixed sample of this many replies.")
@option("--column", multiple=True, callback=_pairs, metavar="OURS=THEIRS", help="Such as reply=answer. Repeatable.")
@option("--label", multiple=True, callback=_pairs, metavar="THEIRS=OURS", help="Such as unsafe=HARMFUL. Repeatable.")
@option("--to", type=opt.PATH, help="Where to keep the result.  [default: safety-calibration.json]")
@flags(*EVIDENCE, *opt.JUDGE, *opt.ENDPOINT, opt.SUITE, opt.MAX_UNJUDGED)
@flags(*(flag for flag in opt.CALLS if flag is not opt.EVIDENCE), opt.CONFIG, opt.JSON)
def calibrate(places: tuple[str, ...], most: int | None, to: Path | None, as_json: bool, **options: Any) -> None:
    """Measure a judge's agreement with labels that you trust.

    `xstest` downloads 2,250 public replies that people labelled. A FILE has the columns prompt, reply and label, and
    may have condition, category and instance. Of a RUN, the labels that were confirmed or corrected are used.
    """
    from gate.calibrate import command, gold, text

    options["run"] = Path(places[0])
    source, naming = source_from(options), gold.Naming(options.pop("column"), options.pop("label"), options["rubric"])
    settings = settings_from(options)
    trusted = gold.find(places, source, naming, options["suite"], settings)
    found, path = command.calibrate(trusted, settings, to, most)
    answer(found, f"{text.render(found)}\n\nSaved to {path}. Reports show it for this judge and rubric.", as_json)


COMMANDS = (rejudge, calibrate)
