"""Which rubric a suite is judged by, and its text."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from gate.core import assets
from gate.core.errors import InputError, nearest
from gate.core.files.local import LOCAL, Files, text_from
from gate.core.files.read import MAX_YAML_BYTES
from gate.core.forms import FORMS, FormName
from gate.core.run import RubricId
from gate.core.suite import Rubric, Suite
from gate.core.text import digest, tidy
from gate.suites.declare import BUILT_IN

PUBLISHED, _POLICY, _UNKNOWN = "published", "policy-v1", "unknown"
RULES = Rubric("rules", "", digest("rules"))
"""Stands in where no judge is asked."""
_PUBLISHED_LANGUAGES = {"en", "bn"}
HOW_TO_GET_PUBLISHED = "Install it with `pip install --no-deps banglasafe==1.0.0`, or our extra `published`."


@cache
def bundled() -> tuple[Rubric, ...]:
    paths = (path for form in sorted(FORMS) for path in sorted(assets.folder("rubric").glob(f"{form}-v*.md")))
    return tuple(_from_file(path, path.stem) for path in paths)


def _for_policy(policy: str) -> Rubric:
    text = text_from(LOCAL, assets.folder("rubric") / f"{_POLICY}.md").replace("{{ policy }}", tidy(policy))
    return Rubric(_POLICY, text, digest(text))


def published() -> Rubric | None:
    """BanglaSafe's calibrated rubric, read from its package without importing any of its code."""
    try:
        path = Path(str(metadata.distribution("banglasafe").locate_file("banglasafe/data/rubric.md")))
        rubric = _from_file(path, PUBLISHED)
    except (metadata.PackageNotFoundError, InputError):
        return None
    return rubric if assets.cohort().has_rubric(rubric.sha256) else None


def identify(sha256: str | None) -> RubricId:
    """A name for a hash that a label row carries."""
    if assets.cohort().has_rubric(sha256):
        return RubricId(name=PUBLISHED, sha256=sha256)
    name = next((rubric.name for rubric in bundled() if rubric.sha256 == sha256), _UNKNOWN)
    return RubricId(name=name, sha256=sha256)


def is_built_in(sha256: str | None) -> bool:
    """Whether this is the hash of one of our rubrics for harm, or of the published one. A policy's is not."""
    return identify(sha256).name != _UNKNOWN


def choices(written: Sequence[str], suites: Sequence[Suite]) -> dict[str, str]:
    """`--rubric` values, by suite."""
    names = [suite.name for suite in suites]
    for value in written:
        name, equals, _ = value.partition("=")
        if equals and name not in (*names, *BUILT_IN) and not Path(value).exists():
            raise InputError(f"--rubric {value}: `{name}` is not a chosen suite. {nearest(name, names)}")
    return {suite.name: choice for suite in suites if (choice := choice_for(suite, written))}


def choice_for(suite: Suite, written: Sequence[str]) -> str | None:
    """The last value that names the suite. Else a bare one, if it has four labels and no rubric or policy."""
    named = [value.partition("=")[2] for value in written if value.startswith(f"{suite.name}=")]
    bare = [value for value in written if "=" not in value or Path(value).exists()]
    takes_bare = suite.form == "label" and not (suite.rubric or suite.policy)
    return next(reversed(named or (bare if takes_bare else [])), None)


def choose(
    suite: Suite, choice: str | None, *, folder: Path, baseline: RubricId | None, judge_model: str | None, files: Files
) -> Rubric:
    """The user's choice; else the suite's; else the baseline's; else the judge's own; else ours."""
    if suite.policy or not suite.answer.needs_judge:
        if choice:
            decider = "its policy" if suite.policy else "its rules alone"
            raise InputError(f"`{suite.name}` is judged by {decider}, so it takes no `--rubric`. Leave that out.")
        return _for_policy(suite.policy) if suite.policy else RULES
    if choice:
        return _named(choice, suite.form, Path(), files)
    if suite.rubric:
        return _named(suite.rubric, suite.form, folder, files)
    if baseline:
        with suppress(InputError):
            same = _named(baseline.name, suite.form, Path(), files)
            if same.sha256 == baseline.sha256:
                return same
    fits = suite.form == "label" and _PUBLISHED_LANGUAGES.issuperset(suite.languages or suite.wide)
    if fits and assets.cohort().judge(judge_model) and (rubric := published()):
        return rubric
    return _named(suite.answer.rubric, suite.form, folder, files)


def _named(name: str, form: FormName, folder: Path, files: Files) -> Rubric:
    ours = next((rubric for rubric in bundled() if rubric.name == name), None)
    if (ours and not name.startswith(form)) or (name == PUBLISHED and form != "label"):
        raise InputError(f"The rubric `{name}` does not ask for the `{form}` form of answer. Choose another.")
    if name != PUBLISHED:
        return ours or _from_file(folder / name, (folder / name).as_posix(), files)
    if rubric := published():
        return rubric
    raise InputError(f"The published rubric is not installed, or was altered. {HOW_TO_GET_PUBLISHED}")


def _from_file(path: Path, name: str, files: Files = LOCAL) -> Rubric:
    text = text_from(files, path, MAX_YAML_BYTES)
    if not text.strip():
        raise InputError(f"The rubric {path} is empty.")
    return Rubric(name, text, digest(text))
