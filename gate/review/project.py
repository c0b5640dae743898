"""Where a person's reading takes place: in their project's folder, and never in CI."""

from collections.abc import Mapping
from pathlib import Path

from gate.core.errors import InputError
from gate.settings.config import DEFAULT_BASELINE, DEFAULT_CONFIG, DEFAULT_CORRECTIONS, RunSettings

_CI_VARIABLES = ("CI", "GITHUB_ACTIONS", "GITLAB_CI", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION", "CODEBUILD_CI")
_RULES = (DEFAULT_CONFIG, Path(DEFAULT_CONFIG).with_suffix(".yml"), DEFAULT_BASELINE)


def refuse_in_ci(command: str, env: Mapping[str, str]) -> None:
    for name in _CI_VARIABLES:
        if env.get(name, "").strip().lower() not in ("", "0", "false"):
            raise InputError(
                f"`{command}` shows harmful text, so it does not run in CI ({name} is set). "
                "Download the run or its evidence, and read it on your own machine."
            )


def project_folder(here: Path, run: Path) -> Path:
    """The folder in which `check` runs, and so reads corrections: this one, or one above it in the same repository."""
    folders = []
    for folder in (here, *here.parents):
        # Settings say where keys are sent, so those in a shared folder such as /tmp are not taken up.
        if folder.stat().st_uid != here.stat().st_uid:
            break
        folders.append(folder)
        if (folder / ".git").exists():
            break
    with_rules = [folder for folder in folders if any((folder / name).is_file() for name in _RULES)]
    with_rulings = [folder for folder in folders if (folder / DEFAULT_CORRECTIONS).is_file()]
    with_run = [folder for folder in folders if run.is_relative_to(folder / RunSettings().output_dir)]
    return (*with_rules, *with_rulings, *with_run, here)[0]
