"""The two kinds of model, and the one way in which a validation error becomes a message."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, WithJsonSchema

from gate.core.errors import InputError, nearest
from gate.core.text import map_strings

_Model = TypeVar("_Model", bound=BaseModel)
# JSON's numbers, and `.5`, `5.` and `+5`. Not YAML's own: it reads 0123 as 83, 1:30 as 90, and 1e-5 as text.
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]{0,99})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


_STRINGS = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
Strings = Annotated[tuple[str, ...], BeforeValidator(_listed), WithJsonSchema(_STRINGS)]


class StrictModel(BaseModel):
    """Something a person writes: an unknown key is a mistake."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


class Section(StrictModel):
    """A part of the settings file. Its defaults come from the table of settings, written as a person would."""

    model_config = ConfigDict(coerce_numbers_to_str=True, validate_default=True)


class LenientModel(BaseModel):
    """Something a release wrote: keys that a later release adds are ignored, in a StrictModel inside it too."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True, allow_inf_nan=False)

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        return super().model_validate(obj, extra="ignore", **options)

    @classmethod
    def model_validate_json(cls, json_data: str | bytes | bytearray, **options: Any) -> Self:
        return super().model_validate_json(json_data, extra="ignore", **options)


class Unquoted(str):
    """A YAML word that had no quotes. It stays text until a field asks for a number or a boolean."""


def _as_json(value: Any) -> Any:
    if not isinstance(value, Unquoted):
        return str(value)
    if _NUMBER.fullmatch(value) and math.isfinite(float(value)):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    return _BOOLEANS.get(value.lower(), str(value))


AS_JSON = BeforeValidator(lambda data: map_strings(data, _as_json))
"""For a field that takes anything, and so cannot say what an unquoted word means."""


def validate(model: type[_Model], data: Any, where: str) -> _Model:
    """Validate, or raise an InputError. The offending value is left out: it may be a key."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the spelling is the useful half.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        path = ".".join(str(part) for part in first["loc"])
        if first["type"] == "extra_forbidden":
            hint = nearest(str(first["loc"][-1]), _keys_at(model, first["loc"][:-1]))
            raise InputError(f"{where}: unknown key `{path}`. {hint}") from None
        cause = first["msg"].removeprefix("Value error, ").rstrip(".")
        if first["type"] in ("model_type", "dict_type"):
            cause = "expected keys and values"
        if first["type"].startswith("date_"):
            cause = "expected a date such as 2027-01-31"
        raise InputError(f"{where}: {f'`{path}`: ' if path else ''}{cause}.") from None


def _keys_at(model: type[BaseModel], path: Sequence[str | int]) -> list[str]:
    for part in path:
        if part in model.model_fields:
            model = _model_in(model.model_fields[str(part)].annotation) or model
    return list(model.model_fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def refuse_newer(found: object, known: int, where: str) -> None:
    if re.fullmatch("[0-9]{1,99}", str(found)) and int(str(found)) > known:
        raise InputError(
            f"{where} has format version {found}, and this safety-gate reads up to {known}. "
            "Upgrade safety-gate to open it."
        )
