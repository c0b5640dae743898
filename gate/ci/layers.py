"""Which parts of the settings are the base's, and which the change's."""

from collections.abc import Mapping
from pathlib import Path

from gate.ci.base_files import BaseFiles, Copies
from gate.ci.forges.forge import Change
from gate.core.errors import InputError, MissingSetting
from gate.core.files.read import decode
from gate.reports.markdown import ACCEPT_LABEL
from gate.settings.config import DEFAULT_CONFIG, Config, Settings
from gate.settings.endpoint import TargetSettings
from gate.settings.file import Layer, default_config, from_yaml
from gate.settings.merge import first_reference
from gate.settings.urls import api_of, url_of

CONFIGS = (Path(DEFAULT_CONFIG), Path(DEFAULT_CONFIG).with_suffix(".yml"))
# All that an untrusted file may set besides `gate:`. None of it names a URL, a key or a place to write.
_HARMLESS = {"run": ("suites", "limit", "seed", "conditions", "categories"), "judge": ("model", "rubric")}


class SettingsFiles:
    def __init__(self, named: Path | None, files: BaseFiles, copies: Copies, change: Change) -> None:
        if named and copies.base(named) is None and copies.own(named) is None:
            raise InputError(f"{named} does not exist. Check `--config`, and that the repository is checked out.")
        self._named, self._files, self._copies, self._change = named, files, copies, change
        self._paths = (named,) if named else CONFIGS

    def own_counts(self) -> Layer:
        """The settings after a push, with the accept label, or where the base has no rules."""
        path = self._named or default_config(self._files)
        own = _layer(self._files.chosen(path), path) if path else {}
        if not self._change.untrusted or own == (base := self._in_base(self._paths) or {}):
            return own
        return _with_harmless(base, own, path)

    def base_holds(self) -> tuple[Layer, Layer | None, Layer]:
        """The base's settings; the change's `target:`, if it may give one; and a named file that the base lacks."""
        untrusted, named = self._change.untrusted, self._named
        foreign = named is not None and self._copies.base(named) is None
        self._files.base_only |= set() if foreign else set(self._paths)
        for path in self._paths:
            self._files.chosen(path, "" if untrusted else " for all but `target:`")
        base = self._in_base(CONFIGS if foreign else self._paths)
        own = self._own() if foreign or not untrusted else None
        if own is None:
            return base or {}, None, {}
        if untrusted:
            return base or {}, None, _with_harmless({}, own, named)
        if named and foreign and base is None and self._copies.at(self._change.commit, named) is None:
            # No commit has it, so an earlier step fetched it.
            return own, None, {}
        return base or {}, own.pop("target", {}), own if foreign else {}

    def _in_base(self, paths: tuple[Path, ...]) -> Layer | None:
        found = {path: data for path in paths if (data := self._copies.base(path)) is not None}
        return _only(found, " in the base commit")

    def _own(self) -> Layer | None:
        return _only({path: data for path in self._paths if (data := self._copies.own(path)) is not None}, "")


def _only(found: Mapping[Path, bytes], where: str) -> Layer | None:
    if len(found) > 1:
        raise InputError(f"Both {' and '.join(map(str, found))} exist{where}. Delete or merge one.")
    return next((_layer(data, f"{path}{where}") for path, data in found.items()), None)


def _layer(data: bytes | None, where: Path | str) -> Layer:
    return from_yaml(decode(data or b"", str(where)), str(where))


def _with_harmless(trusted: Layer, untrusted: Layer, path: Path | None) -> Layer:
    taken = {name: {k: v for k, v in untrusted.get(name, {}).items() if k in keys} for name, keys in _HARMLESS.items()}
    taken["gate"] = untrusted.get("gate", {})
    if name := first_reference(taken):
        raise InputError(f"{path} refers to the variable {name}, which a change's own copy may not do on this event.")
    return trusted | {
        name: section if name == "gate" else trusted.get(name, {}) | section for name, section in taken.items()
    }


def with_target(base: Settings, target: TargetSettings, notes: list[str]) -> Config:
    """The change's target. What counts as a block, and where the judge is, stay as the base has them."""
    old, judge = base.config.target, base.config.judge
    if target.blocked != old.blocked:
        notes.append(f"This change edits `target.blocked`. The base's was used; the label `{ACCEPT_LABEL}` accepts it.")
    config = base.config.model_copy(update={"target": target.model_copy(update={"blocked": old.blocked})})
    if judge.base_url or (target.base_url, target.api) == (old.base_url, old.api):
        return config
    if (url := url_of(base, "judge")) is None:
        raise MissingSetting(
            "The base gives the judge no URL, and the judge does not follow a change's `target:`. "
            f"Give `--judge-base-url`, or set the label `{ACCEPT_LABEL}`."
        )
    pinned: dict[str, object] = {"base_url": url.geturl(), "api": api_of(base, "judge")}
    if url == url_of(base, "target"):
        pinned |= {"api_key": judge.api_key or old.api_key, "ca_file": judge.ca_file or old.ca_file}
    return config.model_copy(update={"judge": judge.model_copy(update=pinned)})
