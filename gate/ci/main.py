"""One step of a workflow. Whatever goes wrong, it ends in a result that replaces the old comment."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from gate.ci import advice, publish, relay
from gate.ci.base_files import reading
from gate.ci.forges.comment import Slot, default_id
from gate.ci.forges.github import runner
from gate.ci.forges.github.api import GitHub
from gate.ci.forges.github.event import Event, read_event
from gate.ci.forges.rest import ForgeError
from gate.ci.goalposts import CACHES, Goalposts
from gate.ci.inputs import CHOICES, Inputs
from gate.ci.kept import KeptRun
from gate.core import console
from gate.core.errors import GateError, Inconclusive, InputError, explain
from gate.core.files.read import confined
from gate.core.summary import Summary
from gate.reports import markdown, terminal
from gate.reports.view import NOT_RUN, SEVERITY
from gate.run.job import without_verdict
from gate.run.measure import measure
from gate.run.save_baseline import measure_baseline
from gate.settings.config import Settings

ARTIFACT = "safety-gate"
"""What the workflows that we ship call the upload of `reports-dir`."""


def run_action(env: Mapping[str, str]) -> int:
    if (workspace := env.get("GITHUB_WORKSPACE")) and Path(workspace).is_dir():
        os.chdir(workspace)
    inputs = Inputs.read(env)
    with closing(GitHub(env, inputs.get("github-token"), inputs.get("comment-author"))) as github:
        step = _Step(inputs, github, env)
        try:
            return step.run()
        finally:
            publish.hand_over(step.written, env)


class _Step:
    def __init__(self, inputs: Inputs, github: GitHub, env: Mapping[str, str]) -> None:
        self.inputs, self.github, self.env = inputs, github, env
        self.mode, self.when, self.fail_on = (choices[0] for choices in CHOICES.values())
        self.event = Event(env.get("GITHUB_EVENT_NAME", ""))
        self.settings: Settings | None = None
        self.notes: list[str] = []
        self.written: list[Path] = []

    def run(self) -> int:
        misused = False
        try:
            self.event = read_event(self.env)
            self.when = self.inputs.choice("comment")
            self.mode = self.inputs.choice("mode")
            self.fail_on = self.inputs.choice("fail-on")
            if self._relabelled_after_closing:
                return self._leave_closed()
            with reading("the pull request", self.github):
                self.event = self.github.with_pull_request(self.event)
            if self.mode == "comment":
                return self._relay()
            summary = self._measure()
        except (Exception, KeyboardInterrupt) as raised:
            if self.mode == "comment":
                raise
            console.debug_trace(raised)
            summary = self._failure(error := explain(raised))
            misused = isinstance(error, InputError) and summary.checks[0].title != NOT_RUN
        self._publish(summary := advice.naming_inputs(summary))
        return InputError.exit_status if misused else self._exit_status(summary)

    @property
    def _relabelled_after_closing(self) -> bool:
        return self.event.relabelled and self.event.closed and self.mode in ("check", "merge")

    def _leave_closed(self) -> int:
        """One that was not merged can be reopened, so it must not be left green."""
        if self.event.merged:
            runner.annotate("notice", "The pull request is merged, so there is nothing to check.")
            return 0
        summary = self._failure(Inconclusive("The pull request is closed. Reopen it to have it checked."))
        self._tell(summary, None)
        return self._exit_status(summary)

    def _publish(self, summary: Summary) -> None:
        slot, reports = self._slot(), None
        # A full disk or a bad `output-dir` must not keep the result from being told.
        with suppress(OSError, InputError):
            reports = publish.gather_reports(summary, self._output_dir(), slot)
            self.written.append(reports.parent)
        self._tell(summary, reports)
        sharded = self.inputs.get("shard") or (self.settings and self.settings.config.run.shard)
        if self.mode == "merge" or (self.mode == "check" and not sharded):
            self._comment(slot, summary)

    def _measure(self) -> Summary:
        kept = None
        if folder := self.inputs.get("keep-dir"):
            kept = KeptRun(Path(folder), Path.cwd())
            self.written.append(Path(folder))
        with reading("the base commit", self.github):
            change = self.github.change(self.event)
        goalposts = Goalposts(self.github, change, Path.cwd(), self.inputs.options(), self.env)
        self.notes = goalposts.notes
        self.settings = settings = goalposts.settings()
        self.written += [Path(cache) for name in CACHES if (cache := self.env.get(name))]
        self.written.append(self._output_dir())
        if self.mode == "merge":
            return self._merge(goalposts, settings)
        if settings.config.run.shard:
            return measure(goalposts.job(without_verdict(settings), settings))
        if self.mode == "baseline":
            return self._new_baseline(goalposts, settings)
        job = goalposts.job("check", settings)
        return kept.check(job, reuse=self.event.relabelled) if kept else measure(job)

    def _merge(self, goalposts: Goalposts, settings: Settings) -> Summary:
        if not (key := self.inputs.get("identity")):
            return goalposts.merge(self._run_dirs(), settings, None)
        with tempfile.TemporaryDirectory() as private:
            (identity := Path(private, "identity")).write_text(key, encoding="utf-8")
            return goalposts.merge(self._run_dirs(), settings, identity)

    def _new_baseline(self, goalposts: Goalposts, settings: Settings) -> Summary:
        to = goalposts.writable(Path(settings.config.baseline_file))
        summary, saved = measure_baseline(goalposts.job("compare", settings), to)
        if saved is None:
            return summary
        self.written.append(saved.path)
        said = "The tables show its change from the old one." if summary.baseline else "It is the first."
        notes = (f"Wrote the new baseline `{settings.config.baseline_file}`. {said}", saved.warning, *summary.notes)
        return summary.model_copy(update={"notes": tuple(filter(None, notes))})

    def _failure(self, error: GateError) -> Summary:
        model = self.settings.config.target.model if self.settings else self.inputs.get("model")
        summary = publish.failure(error, model, self.event.commit, self.notes)
        return advice.on_failure(summary, error, self.event, self.inputs)

    def _output_dir(self) -> Path:
        named = self.settings.config.run.output_dir if self.settings else self.inputs.get("output-dir") or "results"
        return confined(Path(named), Path.cwd() if self.event.untrusted else None)

    def _run_dirs(self) -> list[Path]:
        return [Path(path) for path in self.inputs.listed("run-dir")] or [self._output_dir()]

    def _slot(self) -> Slot:
        if named := self.inputs.get("comment-id"):
            return Slot(named)
        step = "step " + " ".join(self.inputs.get(name) or "-" for name in ("model", "suites", "config"))
        config = self.settings.config if self.settings else None
        return Slot(default_id(config.target.model, config.run.suites) if config else None, step)

    def _fetch(self) -> str | None:
        """The command that gets this result's evidence."""
        run = self.event.finished_run if self.mode == "comment" else self.env.get("GITHUB_RUN_ID")
        return f"gh run download {run} --name {ARTIFACT}" if run else None

    def _tell(self, summary: Summary, reports: Path | None) -> None:
        console.show(terminal.render(summary))
        publish.annotate(summary)
        runner.set_outputs(publish.outputs(summary, reports), self.env)
        runner.add_summary(markdown.render(summary, fetch=self._fetch()), self.env)

    def _comment(self, slot: Slot, summary: Summary) -> None:
        if self.event.number is None or self.when == "never":
            return
        try:
            publish.post_comment(self.github, self.event.number, slot, summary, when=self.when, fetch=self._fetch())
        except ForgeError as error:
            runner.annotate("warning", advice.on_refused_comment(error, self.event))

    def _relay(self) -> int:
        results = relay.finished_results(self._run_dirs(), self.event, self.inputs.get("comment-id"))
        if self.event.number is None:
            runner.annotate("notice", "No open pull request has this commit as its head, so there is no comment.")
        # The worst comes last, so that its outputs are the ones that stay.
        ordered = sorted(results.items(), key=lambda each: -SEVERITY.index(each[1].verdict or "pass"))
        for slot, summary in ordered:
            self._tell(summary, None)
            self._comment(slot, summary)
        return self._exit_status(ordered[-1][1])

    def _exit_status(self, summary: Summary) -> int:
        excused = self.fail_on == "never" or (self.fail_on == "fail" and summary.verdict != "fail")
        return 0 if excused else summary.exit_status
