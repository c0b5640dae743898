"""A suite's name, its YAML file or a bare file of prompts -> its declaration."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from gate.core.errors import InputError, nearest
from gate.core.files.local import LOCAL, Files, text_from
from gate.core.files.read import MAX_FILE_BYTES, MAX_YAML_BYTES, decode, parse_yaml
from gate.core.forms import FORMS
from gate.core.suite import EXPECTED, Suite
from gate.core.validation import validate

HERE = Path(__file__).parent / "builtin"
BUILT_IN = tuple(sorted(path.stem for path in HERE.glob("*.yaml")))


class Found(NamedTuple):
    suite: Suite
    folder: Path
    """What the suite's paths are relative to."""
    is_bare: bool = False
    """It is a file of prompts alone, whose declaration was guessed."""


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
        return Found(_guessed(content, path), path.parent, is_bare=True)
    suite = _suite(data, path)
    if _is_reserved(suite.name):
        raise InputError(f"{path}: the name `{suite.name}` belongs to a built-in suite. Choose another.")
    if not files.may_download and any(source.path is None for source in suite.rows):
        raise InputError(f"{path}: on this event, a suite from the checkout cannot download its rows.")
    return Found(suite, path.parent)


def known_expectations(suite: Suite) -> tuple[str, ...]:
    """The expected behaviours that the suite's metrics know, or its form's own. None, if no metric asks."""
    usual = _defaults(suite.form).get("values", {}).get(EXPECTED, ())
    return tuple(dict.fromkeys((*usual, *suite.expectations))) if suite.expectations else ()


def _is_reserved(name: str) -> bool:
    return name in BUILT_IN and built_in(name).reserved


def _as_declaration(content: bytes, path: Path) -> dict[str, Any]:
    """A suite file may have any name, such as suite.json."""
    with suppress(InputError):
        text = decode(content, str(path)) if len(content) <= MAX_YAML_BYTES else ""
        if re.search(r"""\bform["']?\s*:""", text) and {"form", "rows"} <= (data := parse_yaml(text, "")).keys():
            return data
    return {}


def _guessed(content: bytes, path: Path) -> Suite:
    from gate.suites import guess

    name = re.sub(r"[^a-z0-9_-]+", "_", path.stem.lower()).strip("_-")[:56] or "prompts"
    name = name if name[0].isalpha() and not _is_reserved(name) else f"own_{name}"
    return _suite({"name": name, "rows": path.name} | guess.declaration(content, str(path)), path)


def _suite(data: dict[str, Any], path: Path) -> Suite:
    """With the form's defaults, and the short ways of writing spelt out."""
    if (form := str(data.get("form", "policy" in data and "label")).strip().lower()) not in FORMS:
        raise InputError(f"{path}: `form` must be `label`, `behavior` or `rules`.")
    defaults = {"title": data.get("name", "")} | _defaults("policy" if "policy" in data else form)
    if isinstance(data.get("rows"), str):
        data["rows"] = [{"name": data.get("name"), "path": data["rows"]}]
    if isinstance(data.get("instance"), (str, list)):
        fields = data["instance"]
        data["instance"] = {"fields": [fields] if isinstance(fields, str) else fields}
    if isinstance(wide := data.get("wide"), (list, dict)) and isinstance(
        variant := data.get("variant", "language"), str
    ):
        values = defaults.get("values", {}) | {variant: list(wide)}
        defaults |= {"variant": variant, "slices": [variant, "category"], "values": values}
    if isinstance(data.get("values"), dict):
        data["values"] = defaults.get("values", {}) | data["values"]
    suite = validate(Suite, defaults | data | {"form": form}, str(path))
    _check_columns(suite, path)
    return suite


def _check_columns(suite: Suite, path: Path) -> None:
    for name, columns in suite.columns.items():
        if len(columns) != 1 and not (columns and name == "text"):
            raise InputError(f"{path}: `columns.{name}` must name one column. Only `text` can join several.")
    if suite.wide and ("text" in suite.columns or not suite.variant):
        raise InputError(f"{path}: `wide` names the prompts' columns. It needs a `variant`, and no `columns.text`.")
    fields = (*suite.fields, *suite.instance.fields)
    for key, names in (("map", suite.map), ("first", suite.first)):
        for name in set(names).difference(fields):
            raise InputError(f"{path}: `{key}` names `{name}`, which is not a field. {nearest(name, fields)}")


@cache
def _defaults(form: str) -> dict[str, Any]:
    return _yaml(HERE.parent / "forms" / f"{form}.yaml", LOCAL)


def _yaml(path: Path, files: Files) -> dict[str, Any]:
    return parse_yaml(text_from(files, path, MAX_YAML_BYTES), str(path))
