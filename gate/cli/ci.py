"""Commands that set up CI, or run in it."""

import os
from pathlib import Path
from typing import Any

import click

from gate.cli import options as opt
from gate.cli.measuring import RUN_FLAGS
from gate.cli.options import RUN_DIR, finish, flags
from gate.core import console


@click.command()
@flags(opt.MODEL, opt.BASE_URL)
@click.option(
    "--api",
    type=click.Choice(["openai", "anthropic", "responses", "http"]),
    default="openai",
    show_default=True,
    help="What it speaks. `http` is for an app of your own.",
)
@click.option("--no-judge", is_flag=True, help="Start with a file of cases with rules. It needs no judge or baseline.")
@flags(opt.JUDGE_MODEL)
@click.option("--judge-base-url", metavar="URL", help="Where that judge is, and so where its key goes.")
@click.option(
    "--ci",
    type=click.Choice(["github", "github-host", "gitlab"]),
    default="github",
    show_default=True,
    help="`github-host` needs no Docker, and so also suits macOS, Windows and a model on localhost.",
)
@click.option("--action", default="OWNER/safety-gate@v1", show_default=True, help="What the workflow `uses`.")
@click.option(
    "--evidence", multiple=True, metavar="PUBLIC_KEY", help="Keep each run, encrypted to this age or SSH key."
)
def init(**given: Any) -> None:
    """Write safety-gate.yaml and a CI job. Overwrites nothing."""
    from gate.ci.init import write_starters

    console.show(write_starters(given))


@click.command()
def action() -> int:
    """Run as the GitHub Action, from INPUT_* and GITHUB_*."""
    from gate.ci.action import run_action

    return run_action(os.environ)


@click.command()
@flags(RUN_DIR)
@click.option("--pr", type=click.IntRange(min=1), help="The pull request.  [default: from the event]")
@click.option("--comment-id", help="Which comment to edit.  [default: from the model and suites]")
def comment(run_dir: Path, pr: int | None, comment_id: str | None) -> None:
    """Post a finished check on a pull request.

    Reads GITHUB_TOKEN, GITHUB_REPOSITORY and GITHUB_API_URL.
    """
    from gate.ci.relay import comment_command

    comment_command(run_dir, os.environ, pr, comment_id)


@click.command()
@click.argument("shards", type=opt.PATH, nargs=-1)
@flags(*RUN_FLAGS)
@click.option("--identity", type=opt.PATH, metavar="FILE", help="The private key, if SHARDS came as evidence.age.")
def gitlab(shards: tuple[Path, ...], identity: Path | None, as_json: bool, **options: Any) -> int:
    """`check` in a GitLab job: by the target branch's rules, with one note on the merge request.

    Posts with SAFETY_GATE_GITLAB_TOKEN. With SHARDS, the folders that `gitlab --shard` made, it decides on those.
    """
    from gate.ci.gitlab import run_job

    summary, status = run_job(shards, identity, options, os.environ)
    finish(summary, as_json)
    return status


COMMANDS = (init, action, gitlab, comment)
