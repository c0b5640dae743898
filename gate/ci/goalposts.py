"""A job whose rules are the base's: a change does not move its own goalposts."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gate.ci.base_files import BaseFiles, Copies
from gate.ci.forges.forge import Change, Forge
from gate.ci.layers import CONFIGS, SettingsFiles, with_target
from gate.ci.tighten import required_suites, without_loosening
from gate.ci.workspace import Workspace
from gate.core.errors import Inconclusive, InputError
from gate.core.files.read import confined
from gate.core.policy import GivenLimit, Mode
from gate.core.summary import Summary
from gate.reports.markdown import ACCEPT_LABEL
from gate.run.job import Job, make_job, read_baseline
from gate.run.merge import merge as merge_shards
from gate.run.selection import select
from gate.settings.config import (
    DEFAULT_BASELINE,
    DEFAULT_CALIBRATION,
    DEFAULT_CONFIG,
    DEFAULT_CORRECTIONS,
    Config,
    Settings,
)
from gate.settings.file import Layer
from gate.settings.merge import from_caller, from_options, given_limits, merge

CACHES = ("SAFETY_GATE_CACHE", "BANGLASAFE_CACHE")
_UNNAMED = {"baseline": DEFAULT_BASELINE, "calibration": DEFAULT_CALIBRATION, "corrections": DEFAULT_CORRECTIONS}


class Goalposts:
    def __init__(
        self, forge: Forge, change: Change, root: Path, options: Mapping[str, Any], env: Mapping[str, str]
    ) -> None:
        """`options` are the inputs or the flags, by the names of the flags."""
        self._change, self._env, self._options = change, env, dict(options)
        self._named = Path(named) if (named := self._options.pop("config", None)) else None
        self._workspace = Workspace(root, change.repositories)
        self._copies = Copies(forge, change, self._workspace)
        self.notes: list[str] = []

    def settings(self) -> Settings:
        change, given, limits = self._change, from_options(self._options), given_limits(self._options)
        for name in change.workflows if change.base and not change.untrusted else ():
            if self._copies.workflow_edited(name):
                self.notes.append(f"This change edits `{name}`, which runs the gate. Review that edit yourself.")
        holds = ACCEPT_LABEL not in change.labels and self._base_has_rules(given)
        files = BaseFiles(self._copies, change, self.notes, own_count=not holds)
        found = SettingsFiles(self._named, files, self._copies, change)
        if holds:
            config, more = self._base_config(found, files, given)
            limits += more
            self._refuse_planted_downloads()
        else:
            config = self._merge(found.own_counts(), given)
        self.writable(Path(config.run.output_dir))
        caller = from_caller(self._options, self._env)
        return Settings(config, dict(self._env), files, self._workspace, change.commit, limits, holds, caller)

    def job(self, mode: Mode, settings: Settings, *, measuring: bool = True) -> Job:
        named = Path(settings.config.baseline_file) != Path(DEFAULT_BASELINE)
        baseline = read_baseline(settings, required=named and mode == "check")
        if measuring and self._change.base:
            # Read now, so that the notes on these files reach every report. A mistake is told when the run meets it.
            with suppress(InputError):
                select(settings, baseline)
        job = make_job(mode, settings, baseline)
        return replace(job, criteria=replace(job.criteria, notes=(*self.notes, *job.criteria.notes)))

    def merge(self, shards: Sequence[Path], settings: Settings, identity: Path | None) -> Summary:
        """A change could commit shards of its own, but they cannot name the commit that holds them."""
        summary = merge_shards(shards, self.job("check", settings, measuring=False), identity)
        if self._change.base and summary.run.commit != self._change.commit:
            raise Inconclusive("These shards name no commit, so they may not be this change's. Run the shards again.")
        return summary

    def writable(self, path: Path) -> Path:
        return confined(self._workspace.local(path), self._workspace.root if self._change.untrusted else None)

    def _merge(self, file: Layer, given: Layer) -> Config:
        where = f"{self._named or DEFAULT_CONFIG} or the job's options" if file else "The job's options"
        return merge(file, given, self._env, where)

    def _refuse_planted_downloads(self) -> None:
        for name in CACHES:
            for path in Path(folder).glob("*") if (folder := self._env.get(name)) else ():
                if self._copies.added(path):
                    raise Inconclusive(
                        f"This change adds `{path.name}` to the folder of downloads ({name}), where it could replace "
                        f"a suite's rows. Take it out of the commit, or set the label `{ACCEPT_LABEL}`."
                    )

    def _base_has_rules(self, given: Layer) -> bool:
        named = (self._named, given.get("gate", {}).get("baseline"))
        paths = (*map(Path, filter(None, named)), *CONFIGS, Path(DEFAULT_BASELINE))
        return any(self._copies.base(path) is not None for path in paths)

    def _base_config(
        self, found: SettingsFiles, files: BaseFiles, given: Layer
    ) -> tuple[Config, tuple[GivenLimit, ...]]:
        """The base's settings with the change's target, and what the job gives as far as that is no looser."""
        file, target, foreign = found.base_holds()
        # A settings file that is not the base's counts for no more than inputs do.
        limits = given_limits(gate := foreign.get("gate", {}))
        foreign["gate"] = {key: value for key, value in gate.items() if key not in ("max", "min")}
        given = {name: foreign.get(name, {}) | given.get(name, {}) for name in (*foreign, *given)}
        given = self._with_base_baseline(file, without_loosening(file, given, self._merge, self.notes))
        base = Settings(config := self._merge(file, given), dict(self._env), files, files)
        if target is not None:
            config = with_target(base, self._merge(file | {"target": target}, given).target, self.notes)
        files.base_only |= {Path(default) for key, default in _UNNAMED.items() if not getattr(config.gate, key)}
        # The settings can name this file before anyone has made it.
        files.base_only |= set(filter(self._copies.added, [Path(config.corrections_file)]))
        listed = self._merge(file, given | {"run": {}}).run.suites if "suites" in file.get("run", {}) else ()
        baseline = read_baseline(base, required=False)
        if dropped := required_suites(config, listed, baseline, files):
            names = ", ".join(f"`{suite}`" for suite in dropped)
            self.notes.append(f"The job leaves out {names}, which the base's rules cover, so that was run as well.")
            run = config.run.model_copy(update={"suites": (*config.run.suites, *dropped)})
            config = config.model_copy(update={"run": run})
        return config, limits

    def _with_base_baseline(self, file: Layer, given: Layer) -> Layer:
        """A baseline that the base lacks does not take the place of one that it has."""
        if not (named := given["gate"].get("baseline")) or self._copies.base(Path(named)) is not None:
            return given
        without = given | {"gate": {key: value for key, value in given["gate"].items() if key != "baseline"}}
        if self._copies.base(Path(held := self._merge(file, without).baseline_file)) is None:
            return given
        self.notes.append(f"The base has no `{named}`, so its own baseline, `{held}`, was used.")
        return without
