"""The settings, as table.toml declares them. This imports no library, so that `--help` stays quick.

The flags, the Action's inputs and the models' defaults come from these rows, and `make generate` writes both
`action.yml` files, the JSON schema and the manual's table from them. The models add only the types.
"""

import tomllib
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple


class Rule(Enum):
    """When a value that a pull request gives counts. Each is worded for the manual."""

    BASE = "never"
    FREE = "always"
    UNLESS_SET = "if the base has none"
    NO_MORE = "if it is no larger"
    NO_NARROWER = "if it narrows nothing"
    NO_SMALLER = "if the base has none, or it is no smaller"
    STRICTER = "if it is stricter"
    ADDS = "as an addition"
    KEEPS_COVERED = "always, but a suite with a baseline or a threshold stays"
    FILE_IN_BASE = "if the base has that file, or no baseline"


class Setting(NamedTuple):
    key: str
    """Its place in the settings file, as `section.name`. Empty if no file may hold it."""
    help: str
    flag: str = ""
    """With a name for its value, unless it is a switch."""
    input: str = ""
    default: str = ""
    """As the settings file would have it."""
    rule: Rule = Rule.BASE
    many: bool = False
    variable: str = ""
    """Read after SAFETY_GATE_, or else after BANGLASAFE_."""
    from_strangers: bool = False
    """Whether a stranger's settings file may give it. It must name no URL, key or place to write."""

    @property
    def section(self) -> str:
        return self.key.partition(".")[0]

    @property
    def name(self) -> str:
        return self.key.partition(".")[2]

    @property
    def option(self) -> str:
        """The flag's name in Python."""
        return self.flag.partition(" ")[0].removeprefix("--").replace("-", "_")

    @property
    def from_change(self) -> bool:
        """Whether a pull request gives it through its own settings file too, and not only through its job."""
        return self.section == "target" or self.rule is Rule.ADDS


_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
SETTINGS = tuple(Setting(**{"key": ""} | row | {"rule": Rule[row.get("rule", "BASE")]}) for row in _TABLE["setting"])
ACTION_INPUTS: dict[str, str] = _TABLE["action"]
BY_KEY = {setting.key: setting for setting in SETTINGS if setting.key}
BY_OPTION = {setting.option: setting for setting in SETTINGS if setting.flag}

_OFFLINE = {"config", "html", "evidence", "deployment", *(each.option for each in SETTINGS if each.section == "gate")}
_REACHING = ("base_url", "api", "api_key", "api_key_command")
_UNUSED = {
    "run": ("gives no verdict", ("max", "min", "fail_fast")),
    "check": ("makes one run, and judges it", ("stage", "repeat")),
    "check RUN_DIR": ("takes a finished run as it is", tuple(name for name in BY_OPTION if name not in _OFFLINE)),
    "plan": ("calls no model", (*_REACHING, *(f"judge_{name}" for name in _REACHING))),
}
"""For a command, why some options that it takes do nothing there, and which they are."""


def default(key: str) -> Any:
    """For a model's field, which converts it as it would a user's value."""
    return BY_KEY[key].default


def unused(command: str, options: Mapping[str, object]) -> str | None:
    """A warning, if any option that was given does nothing in this command."""
    why, names = _UNUSED[command]
    flags = [BY_OPTION[name].flag.partition(" ")[0] for name in names if options.get(name)]
    return f"Warning: `{command}` {why}, so {', '.join(flags)} changed nothing." if flags else None
