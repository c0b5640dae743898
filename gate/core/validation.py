"""The two kinds of model, and the one way in which a validation error becomes a message."""

from collections.abc import Iterable, Iterator, Sequence
from types import UnionType
from typing import Annotated, Any, Literal, Self, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, SecretStr, ValidationError, WithJsonSchema

from gate.core.errors import InputError, nearest

_Model = TypeVar("_Model", bound=BaseModel)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


_STRINGS = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
Strings = Annotated[tuple[str, ...], BeforeValidator(_listed), WithJsonSchema(_STRINGS)]


class StrictModel(BaseModel):
    """Something a person writes: an unknown key is a mistake."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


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
    """A YAML word that could be text, or a number or a boolean. Only the model that it is meant for can say."""

    value: bool | int | float


def as_meant(data: Any, *annotations: Any) -> Any:
    """Each Unquoted as it was typed where the annotations want text, and as its value anywhere else."""
    if isinstance(data, dict):
        kinds = list(_kinds(annotations))
        return {key: as_meant(item, *(_under(kind, key) for kind in kinds)) for key, item in data.items()}
    if isinstance(data, list):
        return [as_meant(item, *annotations) for item in data]
    if not isinstance(data, Unquoted):
        return data
    kinds = list(_kinds(annotations))
    is_text = (str in kinds or SecretStr in kinds) and Any not in kinds
    fits_too = bool in kinds if isinstance(data.value, bool) else int in kinds or float in kinds
    return str(data) if is_text and not fits_too else data.value


def _kinds(annotations: Iterable[Any]) -> Iterator[Any]:
    """What a value may be. A list stands for its items, since one item may be written without the list."""
    for annotation in annotations:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Literal:
            yield from map(type, arguments)
        elif origin in (Annotated, Union, UnionType, tuple, list):
            yield from _kinds(arguments[:1] if origin is Annotated else arguments)
        else:
            yield annotation


def _under(kind: Any, key: str) -> Any:
    if get_origin(kind) is dict:
        return get_args(kind)[1]
    fields = getattr(kind, "model_fields", {})
    return next((field.annotation for name, field in fields.items() if key in (name, field.alias)), None)


def validate(model: type[_Model], data: Any, where: str) -> _Model:
    """Validate, or raise an InputError. The offending value is left out: it may be a key."""
    try:
        return model.model_validate(as_meant(data, model) if issubclass(model, StrictModel) else data)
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
    found = as_meant(found)
    if isinstance(found, int) and found > known:
        raise InputError(
            f"{where} has format version {found}, and this safety-gate reads up to {known}. "
            "Upgrade safety-gate to open it."
        )
