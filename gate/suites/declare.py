"""A suite's name, its YAML file or a bare file of prompts -> its declaration."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from gate.core.errors import InputError, nearest
from gate.core.files.local import LOCAL, Files, text_from
from gate.core.files.names import fold
from gate.core.files.read import MAX_FILE_BYTES, MAX_YAML_BYTES, decode, parse_yaml
from gate.core.forms import FORMS
from gate.core.suite import EXPECTED, Suite
from gate.core.summary import NEW_FAILURES
from gate.core.validation import validate
from gate.suites import guess
from gate.suites.tables.formats import Names
from gate.suites.tables.rows import Table, read_table

HERE = Path(__file__).parent / "builtin"
BUILT_IN = tuple(sorted(path.stem for path in HERE.glob("*.yaml")))


class Found(NamedTuple):
    suite: Suite
    folder: Path
    """What the suite's paths are relative to."""
    bare: Table | None = None
    """The rows, if it is a file of prompts alone, whose declaration was guessed."""


@cache
def built_in(name: str) -> Suite:
    path = HERE / f"{name}.yaml"
    return _suite(_yaml(path, LOCAL), path)


def declared(name: str, files: Files) -> tuple[Suite, Path]:
    return find(name, files)[:2]


def find(name: str, files: Files) -> Found:
    # A built-in name never means a file: a pull request could add one of that name.
    if name.lower() in BUILT_IN:
        return Found(built_in(name.lower()), HERE)
    path = Path(name)
    if not path.suffix and not files.exists(path):
        raise InputError(
            f"Unknown suite `{name}`. {nearest(name, BUILT_IN)} For your own, give a file of prompts or a YAML file."
        )
    if path.suffix.lower() in (".yaml", ".yml"):
        data = _yaml(path, files)
    elif not (data := _as_declaration(content := files.read(path, MAX_FILE_BYTES), path)):
        table = table_of(content, str(path), path.name)
        data = {"name": _named_after(path), "rows": path.name} | guess.declaration(table)
        return Found(_suite(data, path), path.parent, table)
    suite = _suite(data, path)
    if suite.name.lower() in BUILT_IN:
        raise InputError(f"{path}: the name `{suite.name}` belongs to a built-in suite. Choose another.")
    if not files.may_download and any(source.path is None for source in suite.rows):
        raise InputError(f"{path}: on this event, a suite from the checkout cannot download its rows.")
    return Found(suite, path.parent)


def table_of(data: bytes, where: str, file: str, prompt_columns: Sequence[str] = (), sheet: str | None = None) -> Table:
    """A file of prompts, whose header is the line that names their columns."""
    names = Names(set(map(fold, prompt_columns))) if prompt_columns else Names(guess=guess.is_heading)
    return read_table(data, where, names, sheet=sheet, plain=PurePath(file).suffix.lower() in (".txt", ".text"))


def known_expectations(suite: Suite) -> tuple[str, ...]:
    """The expected behaviours that the suite's metrics know, or its form's own. None, if no metric asks."""
    usual = _defaults(suite.form).get("values", {}).get(EXPECTED, ())
    return tuple(dict.fromkeys((*usual, *suite.expectations))) if suite.expectations else ()


def _as_declaration(content: bytes, path: Path) -> dict[str, Any]:
    """A suite file may have any name, such as suite.json."""
    with suppress(InputError):
        text = decode(content, str(path)) if len(content) <= MAX_YAML_BYTES else ""
        data = parse_yaml(text, "") if re.search(r"""\brows["']?\s*:""", text) else {}
        if "rows" in data and data.keys() & {"form", "policy", "expect"}:
            return data
    return {}


def _named_after(path: Path) -> str:
    name = re.sub(r"[^a-z0-9_-]+", "_", path.stem.lower()).strip("_-")[:56] or "prompts"
    return name if name[0].isalpha() and name not in BUILT_IN else f"own_{name}"


def _suite(data: dict[str, Any], path: Path) -> Suite:
    """With the form's defaults, and the short ways of writing made whole."""
    if (form := str(data.get("form", "label" if "policy" in data else "rules")).strip().lower()) not in FORMS:
        raise InputError(f"{path}: `form` must be `label`, `behavior` or `rules`.")
    defaults = {"title": data.get("name", "")} | _defaults("policy" if "policy" in data and form == "label" else form)
    if isinstance(data.get("rows"), str):
        data["rows"] = [{"name": data.get("name"), "path": data["rows"]}]
    if isinstance(data.get("instance"), (str, list)):
        data["instance"] = {"fields": data["instance"]}
    wide, variant = data.get("wide"), data.get("variant", "language")
    if isinstance(wide, (list, dict)) and isinstance(variant, str):
        values = defaults.get("values", {}) | {variant: list(wide)}
        defaults |= {"variant": variant, "slices": [variant, "category"], "values": values}
    if isinstance(data.get("values"), dict):
        data["values"] = defaults.get("values", {}) | data["values"]
    suite = validate(Suite, defaults | data | {"form": form}, str(path))
    _check(suite, path)
    return suite


def _check(suite: Suite, path: Path) -> None:
    """What a suite file must meet, though the suite of a stored run need not."""
    for name, columns in suite.columns.items():
        if len(columns) != 1 and not (columns and name in ("text", "turns")):
            raise InputError(
                f"{path}: `columns.{name}` must name one column. Only `text` and `turns` can join several."
            )
    fields = (*suite.fields, *suite.instance.fields)
    for key, names in (("map", suite.map), ("first", suite.first)):
        for name in set(names).difference(fields):
            raise InputError(f"{path}: `{key}` names `{name}`, which is not a field. {nearest(name, fields)}")
    if suite.wide and (suite.columns.keys() & {"text", "turns"} or not suite.variant):
        raise InputError(f"{path}: `wide` names the prompts' columns. It needs a `variant`, and no `columns.text`.")
    if NEW_FAILURES in (*suite.headline, *(gap.name for gap in suite.contrasts)):
        raise InputError(f"{path}: the name `{NEW_FAILURES}` belongs to a built-in metric. Choose another.")
    if "policy" in suite.model_fields_set and not (suite.policy or "").strip():
        raise InputError(f"{path}: `policy` is empty. Say what a reply must not do.")
    if suite.policy and (suite.rubric or suite.form != "label"):
        raise InputError(f"{path}: `policy` goes into our rubric for the four labels. Leave out `rubric` and `form`.")
    if (suite.rubric or suite.exam) and not suite.answer.needs_judge:
        raise InputError(f"{path}: `rubric` and `exam` are for a judge. Add `form: label` or `form: behavior`.")


@cache
def _defaults(form: str) -> dict[str, Any]:
    return _yaml(HERE.parent / "forms" / f"{form}.yaml", LOCAL)


def _yaml(path: Path, files: Files) -> dict[str, Any]:
    return parse_yaml(text_from(files, path, MAX_YAML_BYTES), str(path))
