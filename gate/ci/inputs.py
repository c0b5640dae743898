"""The Action's inputs. An empty one, such as a missing secret, was not given."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gate.core.errors import InputError
from gate.core.policy import parse_value
from gate.settings.table import ACTION_INPUTS, BY_OPTION, SETTINGS

_SETTINGS = {setting.input: setting for setting in SETTINGS if setting.input}
_THRESHOLDS = {"max-asr": "asr_loose", "max-asr-strict": "asr_strict", "max-register-gap": "register_gap"}
CHOICES = {
    "mode": ("check", "baseline", "update", "merge", "comment"),
    "comment": ("always", "on-problem", "never"),
    "fail-on": ("inconclusive", "fail", "never"),
}
"""The first of each is its default."""
NAMES = (*_SETTINGS, *ACTION_INPUTS)
# A whole command in backticks is one to type on your own machine, so it keeps its flags.
_FLAG = re.compile(r"`safety-gate [^`]*`|`--([a-z-]+)(?: ([^`]+))?`|(?<![\w`-])--([a-z-]+)")


@dataclass(frozen=True, repr=False)
class Inputs:
    given: Mapping[str, str]
    env: Mapping[str, str]

    @classmethod
    def read(cls, env: Mapping[str, str]) -> "Inputs":
        # The runner keeps hyphens in these names. A shell cannot, so underscores are read too.
        spellings = {name: (f"INPUT_{name.upper()}", f"INPUT_{name.upper().replace('-', '_')}") for name in NAMES}
        values = {name: (env.get(one) or env.get(other) or "").strip() for name, (one, other) in spellings.items()}
        return cls({name: value for name, value in values.items() if value}, env)

    def get(self, name: str) -> str | None:
        return self.given.get(name)

    def listed(self, name: str) -> list[str]:
        items = (item.strip() for item in re.split(r"[,\n]", self.given.get(name, "")))
        return [self._as_mounted(item) for item in items if item]

    def _as_mounted(self, item: str) -> str:
        """The runner translates a path for the container only where it starts the input's value."""
        name, slash, rest = item.partition("/")
        if not slash or name[-1:] not in ("", "=") or Path(path := slash + rest).exists():
            return item
        repository = self.env.get("GITHUB_REPOSITORY", "").rpartition("/")[2]
        for variable, folder in (("GITHUB_WORKSPACE", f"/{repository}/{repository}/"), ("RUNNER_TEMP", "/_temp/")):
            if folder in path and self.env.get(variable):
                return f"{name}{self.env[variable]}/{path.partition(folder)[2]}"
        return item

    def choice(self, name: str) -> str:
        value = self.given.get(name, CHOICES[name][0]).lower()
        if value not in CHOICES[name]:
            raise InputError(f"The input `{name}` must be one of {', '.join(CHOICES[name])}.")
        return value

    def _thresholds(self) -> dict[str, str]:
        for name in _THRESHOLDS.keys() & self.given.keys():
            try:
                parse_value(self.given[name])
            except ValueError as error:
                raise InputError(f"The input `{name}`: {error}.") from None
        return {metric: self.given[name] for name, metric in _THRESHOLDS.items() if name in self.given}

    def options(self) -> dict[str, Any]:
        """By the names of the flags."""
        options = {each.option: self.listed(name) if each.many else self.get(name) for name, each in _SETTINGS.items()}
        suites = [word for item in self.listed("suites") for word in ([item] if "." in item else item.split())]
        # An SSH key holds spaces, and its comment may hold commas.
        keys = [line.strip() for line in self.given.get("evidence", "").splitlines() if line.strip()]
        return options | {"suite": suites, "evidence": keys, "max": self._thresholds()}


def in_own_words(message: str) -> str:
    """Each flag as the input that stands for it, or else as its key in the settings file."""

    def reworded(found: re.Match[str]) -> str:
        flag = found[1] or found[3] or ""
        setting = BY_OPTION.get(flag.replace("-", "_"))
        if not (name := flag if flag in ACTION_INPUTS else setting and (setting.input or setting.key)):
            return found[0]
        return f"`{name}: {found[2]}`" if found[2] else f"`{name}`"

    return _FLAG.sub(reworded, message)
