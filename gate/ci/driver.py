"""One CI job, on any forge. Whatever goes wrong, it ends in a result that replaces the old comment."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from gate.ci import accept, paths, publish, trust
from gate.ci.checkout import Checkout, reading
from gate.ci.forges.comment import Slot, default_id
from gate.ci.forges.forge import Change, Forge
from gate.ci.forges.rest import ForgeError
from gate.ci.kept import KeptRun
from gate.core import console
from gate.core.errors import GateError, Inconclusive, InputError, explain
from gate.core.files.read import confined
from gate.core.policy import Mode
from gate.core.run import Baseline
from gate.core.summary import Check, RunInfo, Summary, no_verdict
from gate.reports.record import ACCEPT_LABEL
from gate.runner.after_merge import objections
from gate.runner.job import Job, make_job, read_baseline, without_verdict
from gate.runner.measure import measure
from gate.runner.merge import merge
from gate.runner.save_baseline import measure_baseline
from gate.runner.selection import select
from gate.runner.update import update_baseline
from gate.settings.config import DEFAULT_BASELINE, Config, Settings
from gate.settings.merge import from_caller
from gate.store import evidence

CACHES = ("SAFETY_GATE_CACHE", "BANGLASAFE_CACHE")


class Outcome(NamedTuple):
    summary: Summary
    reports: Path | None
    misused: bool
    """The set-up has a mistake, which always fails the job."""


@dataclass(frozen=True)
class _Recorded:
    """Remembers which files the job used, for the notes and for the accept label."""

    files: trust.RuleFiles
    used: dict[Path, None] = field(default_factory=dict)

    @property
    def may_download(self) -> bool:
        return self.files.may_download

    def exists(self, path: Path) -> bool:
        self.used[path] = None
        return self.files.exists(path)

    def read(self, path: Path, most: int) -> bytes:
        self.used[path] = None
        return self.files.read(path, most)


class Driver:
    def __init__(self, forge: Forge, root: Path, env: Mapping[str, str], slot: Slot) -> None:
        """A `slot` with no id gets the one that the model and the suites give."""
        self._forge, self._root, self._env, self.slot = forge, root, env, slot
        self.options: Mapping[str, Any] = {}
        """The inputs or flags, by the names of the flags."""
        self.mode, self.when = "check", "always"
        self.written = [Path(cache) for name in CACHES if (cache := env.get(name))]
        self._change: Change | None = None
        self._settings: Settings | None = None
        self._notes: list[str] = []

    def attempt(self, work: Callable[[], Summary], advice: Callable[[GateError], tuple[str, str | None]]) -> Outcome:
        """`work` sets the options and calls `run`. `advice` gives the message and the cause of a failure."""
        misused = False
        try:
            summary = work()
        except (Exception, KeyboardInterrupt) as raised:
            console.debug_trace(raised)
            message, cause = advice(error := explain(raised))
            misused = isinstance(error, InputError) and cause is None
            check = no_verdict("the set-up has a mistake" if misused else "nothing could be measured", message)
            notes = tuple(self._notes)
            summary = Summary(verdict="inconclusive", checks=(check,), cause=cause, run=self._about(), notes=notes)
        # A full disk or a bad output folder must not keep the result from being told.
        with suppress(OSError, InputError):
            self.written.append((reports := publish.gather_reports(summary, self.output_dir(), self.slot)).parent)
            return Outcome(summary, reports, misused)
        return Outcome(summary, None, misused)

    def run(self, shards: Sequence[Path] = (), identity: Path | None = None, kept: KeptRun | None = None) -> Summary:
        with reading("the pull or merge request and its base", self._forge):
            self._change = change = self._forge.change()
        checkout = Checkout(self._root, self._forge, change)
        ruling = trust.decide(change, self.options, self._env, checkout.look, accepted=change.label is not None)
        self._use(ruling, change, checkout)
        if self.mode in ("check", "merge") and self._is_untouched(ruling, change, checkout):
            patterns = ", ".join(f"`{pattern}`" for pattern in ruling.config.gate.paths)
            note = f"This change touches nothing in `gate.paths` ({patterns}) and none of the gate's own files."
            return Summary(verdict="skipped", run=self._about(), notes=(f"{note} No model was called.",))
        job = self._job(ruling, change, checkout)
        if self.mode == "merge":
            summary = merge(shards or [self.output_dir()], job, identity)
            # A change could commit shards of its own, but they cannot name the commit that holds them.
            if change.base and summary.run.commit != change.commit:
                raise Inconclusive("These shards name no commit, so they may not be this change's. Run them again.")
            return summary
        if job.mode == "compare":
            return self._new_baseline(job, checkout.allowed(Path(job.settings.config.baseline_file)))
        return kept.check(job, change) if kept and job.mode == "check" else measure(job)

    def _use(self, ruling: trust.Ruling, change: Change, checkout: Checkout) -> Settings:
        config, held = ruling.config, ruling.files.whose == "base"
        self._notes = list(ruling.notes)
        self.slot = replace(self.slot, id=self.slot.id or default_id(config.target.model, config.run.suites))
        self._settings = Settings(
            config,
            dict(self._env),
            ruling.files,
            checkout,
            change.commit,
            ruling.thresholds,
            tighten_only=held,
            from_caller=from_caller(self.options, self._env),
            added_cases=trust.RuleFiles(checkout.look, "accepted") if held and not change.untrusted else None,
            commits=change.commits,
        )
        self.written.append(self.output_dir())
        return self._settings

    def _is_untouched(self, ruling: trust.Ruling, change: Change, checkout: Checkout) -> bool:
        if not (change.request and ruling.config.gate.paths) or ruling.files.whose == "first":
            return False
        with suppress(ForgeError):
            if changed := self._forge.changed_files():
                return not paths.touches(changed, ruling, change, checkout)
        return False

    def _job(self, ruling: trust.Ruling, change: Change, checkout: Checkout, *lapsed: str) -> Job:
        settings, whose = self._use(ruling, change, checkout), ruling.files.whose
        config, recorded = ruling.config, _Recorded(ruling.files)
        self._notes[:0] = lapsed
        for path in () if change.untrusted else checkout.edited_workflows():
            name = checkout.in_repository(path)[0]
            self._notes.append(f"This change edits `{name}`, which runs the gate. Review that edit yourself.")
        mode: Mode = "compare" if self.mode in ("baseline", "update") else "check"
        mode = without_verdict(settings) if config.run.shard and self.mode != "merge" else mode
        named = Path(config.baseline_file) not in (Path(DEFAULT_BASELINE), *ruling.files.left_out)
        watched = replace(settings, rule_files=recorded)
        job = make_job(mode, watched, read_baseline(watched, required=named and mode == "check"))
        if change.base:
            if whose == "base":
                self._refuse_planted_downloads(checkout)
            # Read now, so that the notes on these files reach every report. A mistake is told when the run meets it.
            with suppress(InputError):
                select(watched, job.criteria.baseline)
        if whose == "accepted":
            slot = self.slot if self._gives_verdict and self._forge.number else None
            used = (*ruling.settings_files, *recorded.used)
            if reason := accept.why_not(self._forge, change, checkout, used, slot, may_post=self.when != "never"):
                ruling = trust.decide(change, self.options, self._env, checkout.look, accepted=False)
                return self._job(ruling, change, checkout, reason)
        cases = set(map(Path, config.gate.must_pass)) if settings.added_cases else set()
        notes = (ruling.files.note(path, ", with the cases that it adds" * (path in cases)) for path in recorded.used)
        self._notes += filter(None, notes)
        criteria = replace(job.criteria, notes=(*self._notes, *job.criteria.notes))
        if whose == "accepted" and mode == "check":
            criteria = replace(criteria, base_baseline=self._base_baseline(change, checkout))
        if whose == "base" and mode == "check":
            criteria = replace(criteria, objections=self._objections(ruling, recorded.used, change, checkout))
        return Job(mode, settings, criteria)

    def _objections(
        self, ruling: trust.Ruling, used: Iterable[Path], change: Change, checkout: Checkout
    ) -> tuple[Check, ...]:
        """The change's own copies do not count now, but will for every later one."""

        def compared(config: Config) -> tuple[object, ...]:
            return config.run.suites, config.run.datasets, config.judge.model, config.judge.rubric, config.baseline_file

        edits = any(ruling.files.chosen(path) != (c := checkout.look(path)).own and c.edited for path in used)
        if not (edits or any(checkout.look(path).edited for path in ruling.settings_files)):
            return ()
        try:
            own = self._settings_if(change, checkout, accepted=True)
            return objections(own) if edits or compared(own.config) != compared(ruling.config) else ()
        except InputError as error:
            # A stranger's copies may do less now than once they are merged.
            message = f"Once this change is merged, no check could run. {error}"
            return () if change.untrusted else (no_verdict("this change breaks the gate's own files", message),)

    def _settings_if(self, change: Change, checkout: Checkout, *, accepted: bool) -> Settings:
        ruling = trust.decide(change, self.options, self._env, checkout.look, accepted=accepted)
        return Settings(ruling.config, dict(self._env), ruling.files, checkout, change.commit)

    def _base_baseline(self, change: Change, checkout: Checkout) -> Baseline | None:
        # The change may be the one that mends the base's files.
        with suppress(GateError):
            return read_baseline(self._settings_if(change, checkout, accepted=False), required=False)
        return None

    def _refuse_planted_downloads(self, checkout: Checkout) -> None:
        for name in CACHES:
            for path in Path(folder).glob("*") if (folder := self._env.get(name)) else ():
                if path.is_file() and checkout.in_repository(path) and checkout.look(path).committed:
                    raise Inconclusive(
                        f"This change adds `{path.name}` to the folder of downloads ({name}), where it could replace "
                        f"a suite's rows. Take it out of the commit, or set the label `{ACCEPT_LABEL}`."
                    )

    def _new_baseline(self, job: Job, to: Path) -> Summary:
        summary, saved = (update_baseline if self.mode == "update" else measure_baseline)(job, to)
        if saved is None:
            return summary
        self.written.append(saved.path)
        said = "The tables show its change from the old one." if summary.baseline else "It is the first."
        if self.mode == "update":
            said = f"Prompts asked: {saved.asked}. Dropped: {saved.dropped}."
        notes = (f"Wrote the baseline `{job.settings.config.baseline_file}`. {said}", saved.warning, *summary.notes)
        return summary.model_copy(update={"notes": tuple(filter(None, notes))})

    def _about(self) -> RunInfo:
        model = self._settings.config.target.model if self._settings else self.options.get("model")
        return RunInfo(target_model=model or "unknown", commit=self._forge.commit)

    def output_dir(self) -> Path:
        named = self._settings.config.run.output_dir if self._settings else self.options.get("output_dir")
        return confined(Path(named or "results"), None if self._change and not self._change.untrusted else self._root)

    @property
    def _gives_verdict(self) -> bool:
        sharded = self._settings.config.run.shard if self._settings else self.options.get("shard")
        return self.mode == "merge" or (self.mode == "check" and not sharded)

    def download_command(self, reports: Path | None) -> str | None:
        inside = reports.resolve() if reports and reports.resolve().is_relative_to(self._root) else None
        return self._forge.download_command(inside and inside.relative_to(self._root) / evidence.FILE)

    def comment(self, summary: Summary, reports: Path | None) -> str | None:
        """Returns a warning if it could not be posted."""
        if self._forge.number is None or self.when == "never" or not self._gives_verdict:
            return None
        # What the label accepted is forgotten only once the label is known to be gone.
        record = "" if self._change and not self._change.label else None
        fetch = self.download_command(reports)
        try:
            publish.post_comment(self._forge, self._forge.number, self.slot, summary, self.when, fetch, record)
        except ForgeError as error:
            return f"The comment could not be posted: {error}. {self._forge.to_post if error.denied else ''}".strip()
        return None
