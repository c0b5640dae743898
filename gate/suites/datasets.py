"""`--dataset` values -> the sources whose rows they hold."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from gate.core.errors import InputError, nearest
from gate.core.files.local import Files
from gate.core.suite import Suite
from gate.suites.declare import BUILT_IN, built_in

SourceKey = tuple[str, str]
"""The names of a suite, and of one of its sources."""


def local_files(
    datasets: Sequence[str], suites: Sequence[Suite], own: Sequence[Suite], files: Files
) -> dict[SourceKey, Path]:
    """`own` are those of the suites that are the user's."""
    chosen, local = _sources(suites), {}
    for written in datasets:
        name, equals, file = written.partition("=")
        # One settings file serves many jobs, so it may name rows of a built-in suite that this one does not run.
        if equals and name not in chosen and name in _sources(map(built_in, BUILT_IN)):
            continue
        if not equals or (name not in chosen and files.exists(Path(written))):
            name, file = _owner(written, suites, own), written
        if name not in chosen:
            raise InputError(f"--dataset {written}: no suite has rows `{name}`. {nearest(name, chosen)}")
        source, *others = chosen[name]
        if others:
            forms = " or ".join(f"`--dataset {'.'.join(key)}={file}`" for key in chosen[name])
            raise InputError(f"--dataset {written}: several suites have rows `{name}`. Write {forms}.")
        if source in local:
            raise InputError(f"--dataset gives two files for `{name}`. Keep one.")
        local[source] = Path(file)
    return local


def _sources(suites: Iterable[Suite]) -> dict[str, list[SourceKey]]:
    """By every name: SOURCE, SUITE.SOURCE, and SUITE for a suite's only one."""
    named: dict[str, list[SourceKey]] = {}
    only = {}
    for suite in suites:
        for source in suite.rows:
            for name in (source.name, f"{suite.name}.{source.name}"):
                named.setdefault(name, []).append((suite.name, source.name))
            if len(suite.rows) == 1:
                only[suite.name] = [(suite.name, source.name)]
    return only | {name: list(dict.fromkeys(keys)) for name, keys in named.items()}


def _owner(file: str, suites: Sequence[Suite], own: Sequence[Suite]) -> str:
    """A file with no name before it is BanglaSafe's, else that of the user's one suite."""
    owners = [suite for suite in suites if suite.cohort] or own
    if len(owners) != 1 or len(owners[0].rows) > 1:
        forms = " ".join(f"--dataset {source.name}=FILE" for suite in suites for source in suite.rows)
        raise InputError(f"Say which rows {file} holds: {forms}")
    return f"{owners[0].name}.{owners[0].rows[0].name}"
