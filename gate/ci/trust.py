"""Whose rules count. On a pull request they are the base's, but for what is known to be harmless.

Pure: files come from `look`, a fixed view of the base and the checkout. Each setting's rule is in `settings/table.py`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gate.ci.forges.forge import Change
from gate.core.errors import Inconclusive, InputError, MissingSetting
from gate.core.files.read import decode
from gate.core.policy import GivenThreshold, MetricKey
from gate.reports.record import ACCEPT_LABEL
from gate.runner.job import read_baseline
from gate.settings.config import DEFAULT_BASELINE, DEFAULT_CALIBRATION, DEFAULT_CONFIG, Config, Settings
from gate.settings.file import Layer, from_yaml
from gate.settings.merge import first_reference, from_options, given_thresholds, merge
from gate.settings.table import BY_KEY, Rule, Setting
from gate.settings.urls import api_of, url_of
from gate.suites.declare import BUILT_IN, find

CONFIGS = (Path(DEFAULT_CONFIG), Path(DEFAULT_CONFIG).with_suffix(".yml"))
_LFS_POINTER = b"version https://git-lfs"
_Values = dict[str, Any]
"""Settings by `section.name`, not yet validated."""


class Copies(NamedTuple):
    """One file. Where the change's copy is the base's in all but line ends or Git LFS, both are the checkout's."""

    base: bytes | None = None
    own: bytes | None = None
    edited: bool = False
    """The change made the difference, and is not merely behind its base."""
    committed: bool = False
    """The base lacks it and the change's commit holds it, so no earlier step fetched it."""


Look = Callable[[Path], Copies]


@dataclass(frozen=True)
class RuleFiles:
    """The copy of each file that counts."""

    look: Look
    whose: Literal["base", "accepted", "first", "checkout"]
    """`first`: the base has no rules yet. `checkout`: there is no base, as after a push."""
    left_out: frozenset[Path] = frozenset()
    """Files that a change cannot bring in by adding them."""
    may_download: bool = True

    def chosen(self, path: Path) -> bytes | None:
        base, own, edited, _ = self.look(path)
        if self.whose != "base":
            return own if edited or self.whose == "checkout" else base
        return own if base is None and path not in self.left_out else base

    def note(self, path: Path, but: str = "") -> str | None:
        """Which copy was used, if they differ."""
        (base, own, edited, _), name = self.look(path), f"`{path.as_posix()}`"
        if self.whose == "checkout" or not edited:
            return None
        if self.chosen(path) != own:
            did, held = ("adds", "It was left out") if base is None else ("edits", f"The base's copy was used{but}")
            return f"This change {did} {name}. {held}; the label `{ACCEPT_LABEL}` accepts it."
        if base is None:
            copy = "the workspace's copy" if self.whose == "base" else "this change's own copy"
            return f"The base has no {name}, so {copy} was used."
        why = f"it has the label `{ACCEPT_LABEL}`" if self.whose == "accepted" else "the base has no rules yet"
        return f"This change edits {name}, and {why}, so its own copy was used."

    def exists(self, path: Path) -> bool:
        return self.chosen(path) is not None

    def read(self, path: Path, most: int) -> bytes:
        if (data := self.chosen(path)) is None:
            raise InputError(f"{path} does not exist. Check the path, and that the repository is checked out.")
        if len(data) > most:
            raise InputError(f"{path} is larger than the maximum of {most // 2**20} MB.")
        if data.startswith(_LFS_POINTER):
            raise InputError(
                f"{path} is kept in Git LFS, so it is read from the checkout, which must hold the base's version. "
                f"Check out with LFS; if this change edits the file, set the label `{ACCEPT_LABEL}`."
            )
        return data


class Ruling(NamedTuple):
    config: Config
    thresholds: tuple[GivenThreshold, ...]
    """The job's thresholds, of which the verdict takes only the stricter while the base's rules hold."""
    files: RuleFiles
    settings_files: tuple[Path, ...]
    notes: tuple[str, ...]


def decide(change: Change, options: Mapping[str, Any], env: Mapping[str, str], look: Look, *, accepted: bool) -> Ruling:
    """`options` are the job's inputs or flags, which a change can edit as easily as its settings file."""
    job, thresholds = _flat(from_options(options, env)), given_thresholds(options)
    named = Path(options["config"]) if options.get("config") else None
    paths = (named,) if named else CONFIGS
    if named and look(named).base is None and look(named).own is None:
        raise InputError(f"{named} does not exist. Check `--config`, and that the repository is checked out.")

    def config_of(file: _Values, given: _Values) -> Config:
        return merge(_nested(file), _nested(given), env, f"{paths[0]} or the job's options")

    def in_base(among: tuple[Path, ...]) -> _Values | None:
        return _settings({path: look(path).base for path in among}, " in the base commit")

    if change.base is None:
        own = _settings({path: look(path).own for path in paths})
        return Ruling(config_of(own or {}, job), thresholds, RuleFiles(look, "checkout"), paths, ())

    # The change's own rules count if a person accepted them, or if they are the repository's first.
    rules = (*paths, *CONFIGS, Path(job.get("gate.baseline", DEFAULT_BASELINE)), Path(DEFAULT_BASELINE))
    has_rules = any(look(path).base is not None for path in rules)
    if accepted or not has_rules:
        files = RuleFiles(look, "accepted" if has_rules else "first", may_download=not change.untrusted)
        own = _settings({path: files.chosen(path) for path in paths}) or {}
        if change.untrusted:
            own = _from_stranger(own, in_base(paths) or {}, paths[0])
        return Ruling(config_of(own, job), thresholds, files, paths, tuple(filter(None, map(files.note, paths))))

    base = in_base(paths)
    own = None if change.untrusted and base is not None else _settings({path: look(path).own for path in paths})
    if named and base is None:
        base = in_base(CONFIGS)
        if base is None and not change.untrusted and not look(named).committed:
            base = own  # An earlier step fetched it.
        else:
            # A settings file that is not the base's counts for no more than inputs do.
            foreign = _from_stranger(own or {}, {}, named) if change.untrusted else own or {}
            thresholds += given_thresholds({side: foreign.pop(f"gate.{side}", None) for side in ("max", "min")})
            job = {key: value for key, value in foreign.items() if not _from_change(key)} | job
    files = RuleFiles(look, "base", frozenset(() if named else paths))
    notes = list(filter(None, (files.note(p, "" if change.untrusted else " for all but `target:`") for p in paths)))
    base = base or {}
    offered = {key: v for key, v in (base if own is None or change.untrusted else own).items() if _from_change(key)}
    config, ignored = _tightened(base, offered, job, config_of, look)
    notes += ignored

    deployed = config_of(base, {key: value for key, value in job.items() if BY_KEY[key].rule in _ALWAYS})
    config = _with_judge_in_place(config, Settings(deployed, dict(env), files, files))

    # These could loosen the rules by being added. One that the settings name may still come from an earlier step.
    gate = config.gate
    loosening = {
        Path(config.baseline_file): gate.baseline,
        Path(config.corrections_file): gate.corrections,
        Path(gate.calibration or DEFAULT_CALIBRATION): gate.calibration,
    }
    left_out = frozenset(path for path, is_named in loosening.items() if not is_named or look(path).committed)
    suites = [Path(name) for name in (*config.run.suites, *gate.must_pass) if name.lower() not in BUILT_IN]
    trusted = not change.untrusted or all(look(path).base is not None for path in suites)
    files = RuleFiles(look, "base", left_out, trusted)

    listed = config_of(base, {"gate.must_pass": gate.must_pass}).run.suites if "run.suites" in base else ()
    if dropped := _dropped_suites(Settings(config, dict(env), files, files), listed):
        names = ", ".join(f"`{suite}`" for suite in dropped)
        notes.append(f"The job leaves out {names}, which the base's rules cover, so that was run as well.")
        run = config.run.model_copy(update={"suites": (*config.run.suites, *dropped)})
        config = config.model_copy(update={"run": run})
    return Ruling(config, thresholds, files, paths, tuple(notes))


_ALWAYS = (Rule.FREE, Rule.ADDS, Rule.KEEPS_COVERED)


def _tightened(
    base: _Values, offered: _Values, job: _Values, config_of: Callable[[_Values, _Values], Config], look: Look
) -> tuple[Config, list[str]]:
    """The base's settings, with what the change's file offers and its job gives, as far as each one's rule allows."""
    wanted = config_of({key: value for key, value in base.items() if not _from_change(key)} | offered, job)
    # The change's target replaces the base's, so that a system prompt which it deletes is gone.
    file = {key: value for key, value in base.items() if not (_from_change(key) and _is_free(key))}
    file |= {key: value for key, value in offered.items() if _is_free(key)}
    given = {key: value for key, value in job.items() if BY_KEY[key].rule in _ALWAYS}
    for key in (key for key, setting in BY_KEY.items() if setting.rule is Rule.ADDS):
        lists = (layer.get(key, ()) for layer in (base, offered, job))
        given[key] = list(dict.fromkeys(item for each in lists for item in ([each] if isinstance(each, str) else each)))
    held, notes = config_of(file, given), []
    for key, setting in BY_KEY.items():
        new, old = (getattr(getattr(config, setting.section), setting.name) for config in (wanted, held))
        if new == old or setting.rule in _ALWAYS:
            continue
        if setting.rule is Rule.FILE_IN_BASE:
            counts = look(Path(new)).base is not None or look(Path(held.baseline_file)).base is None
            refusal = f"The base has no `{new}`, so its own baseline, `{held.baseline_file}`, was used."
        else:
            counts = _no_looser(setting, new, old, base_has_it=key in base)
            refusal = f"This change edits `{key}`. The base's was used; the label `{ACCEPT_LABEL}` accepts it."
            if key in job:
                refusal = (
                    f"The job's own `{key}` was ignored, since it could loosen the base's rules. "
                    "To change it, edit the settings file."
                )
        if counts:
            given[key] = (offered | job)[key]
        else:
            notes.append(refusal)
    return config_of(file, given), notes


def _no_looser(setting: Setting, new: Any, old: Any, *, base_has_it: bool) -> bool:
    def size(limit: object) -> tuple[float, bool]:
        return (limit if isinstance(limit, int) else math.inf), limit is None

    match setting.rule:
        case Rule.UNLESS_SET:
            return not base_has_it
        case Rule.NO_MORE:
            return bool(new <= old)
        case Rule.NO_NARROWER:
            return not new or (bool(old) and set(new) >= set(old))
        case Rule.NO_SMALLER:
            return not base_has_it or size(new) >= size(old)
        case _:
            return False


def _from_stranger(own: _Values, base: _Values, path: Path) -> _Values:
    """The job has secrets, so a checkout that may be anyone's names no URL, key, variable or place to write."""
    allowed = {key for key, setting in BY_KEY.items() if setting.from_strangers}
    taken = {key: value for key, value in own.items() if key in allowed}
    if name := first_reference([value for key, value in taken.items() if value != base.get(key)]):
        raise InputError(f"{path} refers to the variable {name}, which a change's own copy may not do on this event.")
    return {key: value for key, value in base.items() if key not in allowed} | taken


def _with_judge_in_place(config: Config, base: Settings) -> Config:
    """A judge with no URL of its own stays at the base's target."""
    old, new, judge = base.config.target, config.target, config.judge
    if judge.base_url or not judge.model or (new.base_url, new.api) == (old.base_url, old.api):
        return config
    base = replace(base, config=base.config.model_copy(update={"judge": judge}))
    if (url := url_of(base, "judge")) is None:
        raise MissingSetting(
            "The base gives the judge no URL, and the judge does not follow a change's `target:`. "
            f"Give `--judge-base-url`, or set the label `{ACCEPT_LABEL}`."
        )
    pinned: dict[str, object] = {"base_url": url.geturl(), "api": api_of(base, "judge")}
    if url == url_of(base, "target"):
        pinned |= {"api_key": judge.api_key or old.api_key, "ca_file": judge.ca_file or old.ca_file}
    return config.model_copy(update={"judge": judge.model_copy(update=pinned)})


def _dropped_suites(settings: Settings, listed: tuple[str, ...]) -> list[str]:
    """Those that the job leaves out, although a threshold or the baseline covers them. The base names `listed`."""

    def name_of(suite: str) -> str:
        return find(suite, settings.rule_files).suite.name.casefold()

    config, baseline = settings.config, read_baseline(settings, required=False)
    running = {name_of(suite) for suite in (*config.run.suites, *config.gate.must_pass)}
    limited = {key.suite for written in (*config.gate.max, *config.gate.min) if (key := MetricKey.parse(written))}
    stored = {name.casefold() for name in (baseline.info.rubrics if baseline else ())}
    covered = stored | {name.casefold() for name in limited if name}
    if listed:
        # Another file of the same name is not that suite. A threshold that names no suite is for all of them.
        absent = [suite for suite in listed if _place(suite) not in map(_place, config.run.suites)]
        return [suite for suite in absent if None in limited or name_of(suite) in covered]
    if lost := sorted(stored - running - set(BUILT_IN)):
        raise Inconclusive(
            f"The base's baseline holds the suite `{lost[0]}`, which this job leaves out. Add its file to the suites, "
            f"or set the label `{ACCEPT_LABEL}` to accept that."
        )
    return [name for name in BUILT_IN if name in covered - running]


def _place(suite: str) -> str | Path:
    return suite.lower() if suite.lower() in BUILT_IN else Path(suite).absolute()


def _settings(copies: Mapping[Path, bytes | None], where: str = "") -> _Values | None:
    found = {f"{path}{where}": data for path, data in copies.items() if data is not None}
    if len(found) > 1:
        raise InputError(f"Both {' and '.join(map(str, copies))} exist{where}. Delete or merge one.")
    return next((_flat(from_yaml(decode(data, name), name)) for name, data in found.items()), None)


def _from_change(key: str) -> bool:
    """A misspelt key under `target:` is offered too, so that it is refused before it is merged."""
    return BY_KEY[key].from_change if key in BY_KEY else key.startswith("target.")


def _is_free(key: str) -> bool:
    return key in BY_KEY and BY_KEY[key].rule is Rule.FREE


def _flat(layer: Layer) -> _Values:
    return {f"{section}.{name}": value for section, values in layer.items() for name, value in values.items()}


def _nested(values: _Values) -> Layer:
    layer: Layer = {}
    for key, value in values.items():
        section, _, name = key.partition(".")
        layer.setdefault(section, {})[name] = value
    return layer
