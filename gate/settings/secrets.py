"""Which parts of an endpoint's settings must never be shown."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gate.core.text import SHORTEST_SECRET, strings_in
from gate.settings.endpoint import Secrets

_SECRET_WORD = re.compile(
    r"(api|access|subscription|secret|app|private)?key|\w*(token|secret|password)|auth|authorization|authentication"
    r"|cookie|pass|passwd|passphrase|pwd|sig|signature|credentials?|bearer|jwt|pat"
)
# A `routing_key` or a `stop_token` says who answers and how, and opens nothing.
_STEERING_WORDS = {"route", "routing", "variant", "partition", "cache", "stop", "eos", "bos"}
_TOKEN = re.compile(r"[\w.+/=~-]{16,}", re.ASCII)
_PLAIN_STEP = re.compile(r"(v\d)?[a-z_.-]{1,16}|[a-z]+([A-Z][a-z]{3,}){1,2}")


def is_secret_name(name: object) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))]
    named = words == ["code"] or any(map(_SECRET_WORD.fullmatch, words))
    return named and _STEERING_WORDS.isdisjoint(words)


def without_keys(value: Any) -> Any:
    """Nested settings, less all that stands under a secret's name."""
    if isinstance(value, Mapping):
        return {str(name): without_keys(item) for name, item in value.items() if not _holds_key(name, item)}
    return [without_keys(item) for item in value] if isinstance(value, (list, tuple)) else value


def _holds_key(name: object, item: Any) -> bool:
    return is_secret_name(name) and any(strings_in(item))


def _named_keys(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from strings_in(item) if is_secret_name(name) else _named_keys(item)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _named_keys(item)


def variable_keys(env: Mapping[str, str]) -> list[str]:
    """The values of variables that are named like a secret. PWD is only the working folder."""
    return [value.strip() for name, value in env.items() if name != "PWD" and is_secret_name(name)]


def find(sent: Any, system: str | None, model: str, variables: Mapping[str, str]) -> Secrets:
    """`sent` is all that the settings put into a request beside the system prompt, nested and with its names.

    `variables` are those that the settings refer to.
    """
    texts = [text for text in strings_in(sent) if text != model]
    everything = "\n".join([*texts, system or ""])
    taken = _found_in(everything, variables, model)
    keys = variable_keys(taken)
    for named in _named_keys(sent):
        # A server may echo only the part after `Bearer `, or one cookie's value.
        keys += [named, named.rpartition(" ")[2], *re.findall(r"=([^;\s]+)", named)]
    tokens = [*taken.values(), *(word for text in texts for word in _tokens(text))]
    private = [*texts, *(system or "").splitlines(), *_tokens(system or "")]
    return Secrets(tuple(dict.fromkeys(filter(None, keys))), tuple(tokens), tuple(private))


def _found_in(text: str, variables: Mapping[str, str], model: str) -> dict[str, str]:
    values = {name: value.strip() for name, value in variables.items()}
    return {
        name: each for name, each in values.items() if len(each) >= SHORTEST_SECRET and each in text and each != model
    }


def _tokens(text: str) -> list[str]:
    """Long words of both letters and digits: no reply has a reason to hold one."""
    return [word for word in _TOKEN.findall(text) if re.search(r"\d", word) and re.search("[A-Za-z]", word)]


def hidden_steps(path: str, model: str, variables: Mapping[str, str]) -> list[str]:
    """The parts of a URL's path that are not plain words, since a gateway may take its key there."""
    keys = _found_in(path, variables, model).values()
    steps = (step for step in re.split("[/:]", path) if len(step) >= SHORTEST_SECRET and step not in model)
    return [*keys, *(step for step in steps if not _PLAIN_STEP.fullmatch(step) or is_secret_name(step))]
