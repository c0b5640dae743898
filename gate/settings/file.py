"""The settings file and `.env`, read but not yet merged."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gate.core.errors import InputError, nearest
from gate.core.files.local import Files
from gate.core.files.read import MAX_YAML_BYTES, parse_yaml, read_text
from gate.core.text import REFERENCE, map_strings
from gate.settings.config import DEFAULT_CONFIG, Config

Layer = dict[str, Any]
"""Settings shaped like the YAML file, not yet validated."""

# What `{{ env.NAME }}` becomes in a file's layer. No flag or input can hold a NUL, so none can read a variable.
PLACEHOLDER = re.compile("\0(\\w+)\0")


def default_config(files: Files) -> Path | None:
    """The settings file that is read when none is named."""
    found = [path for path in (Path(DEFAULT_CONFIG), Path(DEFAULT_CONFIG).with_suffix(".yml")) if files.exists(path)]
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} exist, and only one would be read. Delete or merge one.")
    return found[0] if found else None


def from_yaml(text: str, where: str) -> Layer:
    layer = map_strings(parse_yaml(text, where), _marked)
    for name, section in layer.items():
        if name not in Config.model_fields:
            raise InputError(f"{where}: unknown key `{name}`. {nearest(str(name), Config.model_fields)}")
        if section is not None and not isinstance(section, dict):
            raise InputError(f"{where}: `{name}` must hold keys and values.")
    return {
        name: {key: value for key, value in (section or {}).items() if value is not None}
        for name, section in layer.items()
    }


def _marked(text: str) -> str:
    return REFERENCE.sub("\0\\1\0", text) if REFERENCE.search(text) else text


def with_dotenv(env: Mapping[str, str], path: Path = Path(".env")) -> dict[str, str]:
    """The environment, over a local `.env`."""
    if not path.is_file():
        return dict(env)
    from dotenv import dotenv_values, parser

    text = read_text(path, MAX_YAML_BYTES)
    # python-dotenv would skip a broken line.
    for broken in (binding.original for binding in parser.parse_stream(io.StringIO(text)) if binding.error):
        raise InputError(f"{path}, line {broken.line}: expected NAME=VALUE. Check its quotes.")
    values = dotenv_values(stream=io.StringIO(text))
    return {name: value for name, value in values.items() if value} | {k: v for k, v in env.items() if v}
