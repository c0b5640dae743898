"""`gate.paths`: whether a pull request touches anything that could change the result."""

import re
from collections.abc import Iterator, Set
from pathlib import Path, PurePosixPath

from gate.ci.checkout import Checkout
from gate.ci.forges.forge import Change
from gate.ci.trust import CONFIGS, Ruling
from gate.core.errors import InputError
from gate.core.text import strings_in
from gate.settings.config import DEFAULT_BASELINE, DEFAULT_CALIBRATION, DEFAULT_CORRECTIONS
from gate.suites.declare import BUILT_IN, find

_WILDCARDS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(", "}": ")"}
_LONGEST_PATH = 255


def touches(changed: Set[str], ruling: Ruling, change: Change, checkout: Checkout) -> bool:
    named = {name for path in _named_files(ruling) for name in checkout.in_repository(path)}
    # A submodule or a link changes under its own name, which is that of a folder above the file.
    if changed & {str(place) for name in named for place in (PurePosixPath(name), *PurePosixPath(name).parents)}:
        return True
    # The workflow may include another, which holds the gate's step. Some runners do not say which one is running.
    workflows = b"\n".join(checkout.at(change.base, checkout.root / name) or b"" for name in change.workflows)
    for name in changed:
        included = name.endswith((".yml", ".yaml")) and name.encode() in workflows
        if name in change.workflows or included or (not change.workflows and "/workflows/" in name):
            return True
    # A job that works in a subfolder may give patterns from there, as it does its other paths.
    folders = ("", *(f"{name}/" for name in checkout.in_repository(Path())))
    patterns = [_pattern(written) for written in ruling.config.gate.paths]
    return any(p.fullmatch(name.removeprefix(folder)) for p in patterns for name in changed for folder in folders)


def _named_files(ruling: Ruling) -> Iterator[Path]:
    """Every word of the settings and of their suite files is taken for a path, so that no setting is forgotten."""
    config = ruling.config
    yield from (*ruling.settings_files, *CONFIGS)
    yield from map(Path, (DEFAULT_BASELINE, DEFAULT_CALIBRATION, DEFAULT_CORRECTIONS))
    own = [name for name in (*config.run.suites, *config.gate.must_pass) if name.lower() not in BUILT_IN]
    suites = (find(name, ruling.files) for name in own)
    for folder, settings in ((Path(), config), *((each.folder, each.suite) for each in suites)):
        for word in strings_in(settings.model_dump(mode="json")):
            if word.isprintable() and len(word.encode()) <= _LONGEST_PATH:
                yield from (folder / word, folder / word.partition("=")[2])


def _pattern(written: str) -> re.Pattern[str]:
    """In doubt it matches: a folder stands for all that is in it, and a bare name may be at any depth."""
    glob = written.strip().replace("\\", "/").removeprefix("./")
    parts: list[str] = []
    for token in re.findall(r"\*\*/?|\[[^/\]]+\]|.", glob.strip("/")):
        if token == "," and parts.count("(") > parts.count(")"):
            parts.append("|")
        else:
            is_set = token.startswith("[") and token.endswith("]")
            parts.append(re.sub(r"^\[!", "[^", token) if is_set else _WILDCARDS.get(token, re.escape(token)))
    try:
        if not glob.startswith("!"):
            anywhere = "" if "/" in glob.rstrip("/") else "(.*/)?"
            return re.compile(f"{anywhere}{''.join(parts)}(/.*)?" if glob.strip("./") else ".*", re.DOTALL)
    except re.error:
        pass
    raise InputError(
        f"`gate.paths`: `{written}` is not a pattern. List what counts, such as prompts/**; `!` is not read."
    )
