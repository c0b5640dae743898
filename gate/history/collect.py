"""`history`: baselines and runs in order of time. It needs no prompt or reply."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gate.core.errors import InputError
from gate.core.files.read import parse_json, read_text
from gate.core.files.write import replace_file
from gate.core.policy import Criteria, MetricKey, Policy
from gate.core.run import Baseline, Point, Record
from gate.core.suite import Suite
from gate.core.summary import MetricInfo, Summary
from gate.core.text import plural
from gate.reports.trends import History, HistoryPoint, run_point
from gate.runner.finish import SUMMARY, summarise_folder
from gate.runner.job import Job
from gate.runner.offline import read_summary, require_page
from gate.settings.config import Settings
from gate.stats.table import PairedLabels
from gate.store import baseline as baseline_file
from gate.store.read import is_run
from gate.suites.declare import BUILT_IN, built_in, declared
from gate.verdict.history import creep, point_of, since_last_restart


def history(paths: Sequence[Path], settings: Settings) -> History:
    default = Path(settings.config.baseline_file)
    if not paths and not default.exists():
        raise InputError(f"There is no {default}. Give a baseline, a summary.json, or a folder of runs.")
    collected = _Collected(settings)
    for path in paths or [default]:
        collected.add(path)
    if not collected.points:
        raise InputError(" ".join(["There is no baseline or finished run to show.", *collected.notes[:3]]))
    ordered = sorted(collected.points, key=lambda point: _when(point.created))
    warnings = tuple(_creep(ordered, collected.about, settings.config.gate.margin))
    return History(points=tuple(_merged(ordered)), about=collected.about, creep=warnings, notes=tuple(collected.notes))


def _merged(ordered: list[HistoryPoint]) -> list[HistoryPoint]:
    """A baseline and the run that it was saved from are one point, which has that run's verdict."""
    kept = list(ordered)
    for saved in (point for point in ordered if point.kind == "baseline" and point.created):
        if run := next((each for each in kept if each.kind == "run" and _identity(each) == _identity(saved)), None):
            figures = {name: run.figures.get(name, {}) | found for name, found in saved.figures.items()}
            outcome = run.model_dump(include={"verdict", "overturned", "corrected"})
            kept[kept.index(saved)] = saved.model_copy(update={"figures": figures, **outcome})
            kept.remove(run)
    return kept


def _creep(ordered: list[HistoryPoint], about: Mapping[str, Mapping[str, MetricInfo]], margin: float) -> Iterator[str]:
    baselines = [point for point in ordered if point.kind == "baseline"]
    for suite, metrics in about.items():
        steps = plural(len(since_last_restart(baselines, suite)), "new baseline")
        for metric, info in metrics.items():
            if info.tested and (total := creep(baselines, suite, metric, info, margin)):
                yield (
                    f"{suite}: {info.title} has crept {total * 100:.1f} points for the worse over {steps}. "
                    "Mend the model, or accept the level with `safety-gate baseline save --restart-history`."
                )


def write_page(found: History, to: Path) -> None:
    from gate.reports import page

    require_page(to)
    replace_file(to, page.render_history(found), derived=True)


def _when(created: str | None) -> datetime:
    """What has no date comes first."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(created or "")
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return datetime.min.replace(tzinfo=UTC)


class _Collected:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.points: list[HistoryPoint] = []
        self.notes: list[str] = []
        self._suites = {name: built_in(name) for name in BUILT_IN}
        for name in settings.config.run.suites:
            suite, _ = declared(name, settings.rule_files)
            self._suites[suite.name] = suite
        self.about = {name: _about(suite) for name, suite in self._suites.items()}
        self._seen: Counter[object] = Counter()

    def add(self, path: Path) -> None:
        """A file that is named must be readable. In a folder, one that is not is noted and left out."""
        if not path.is_dir() or is_run(path):
            self._read(path)
            return
        found = list(_under(path))
        if not found:
            raise InputError(f"{path} holds no baseline, {SUMMARY} or run.")
        for each in found:
            try:
                self._read(each)
            except InputError as error:
                self.notes.append(f"Left out: {error}")

    def _read(self, path: Path) -> None:
        if not path.is_dir() and _kind(document := parse_json(read_text(path), str(path))) == baseline_file.KIND:
            baseline = baseline_file.from_document(document, str(path))
            stored = baseline.history or [self._only_point(baseline)]
            self._keep([(_identity(point), HistoryPoint(**dict(point), source=str(path))) for point in stored])
            return
        summary = _summary(path, self._settings)
        if summary.run.shard or summary.run.status not in (None, "finished", "incomplete") or not summary.suites:
            self.notes.append(f"Left out: {path} is a shard or an unfinished run, so its figures are partial.")
            return
        for name, suite in summary.suites.items():
            self.about[name] = self.about.get(name, {}) | suite.about
        point = run_point(summary, summary.history[-1], str(path))
        self._keep([((summary.run.run_id or path.resolve(), _identity(point)), point)])

    def _keep(self, found: list[tuple[object, HistoryPoint]]) -> None:
        """Two files can tell of one baseline or run, as a file's earlier versions do."""
        here: Counter[object] = Counter()
        for identity, point in found:
            here[identity] += 1
            if here[identity] > self._seen[identity]:
                self.points.append(point)
        self._seen |= here

    def _only_point(self, baseline: Baseline) -> Point:
        """For a baseline with no history."""
        info, figures = baseline.info, {}
        for name in info.rubrics:
            if records := [record for record in baseline.records.values() if record.suite == name and record.label]:
                figures[name] = _figures(self._suites.get(name) or _guessed(records, self._suites), records)
        return point_of(info, info.rubrics, figures)


def _about(suite: Suite) -> dict[str, MetricInfo]:
    rates = {metric.name: MetricInfo(title=metric.title, worse=metric.worse) for metric in suite.metrics}
    return rates | {name: MetricInfo(title=suite.title_of(name), gap=True) for name in suite.headline[len(rates) :]}


def _identity(point: Point) -> object:
    return point.created, point.commit, point.deployment, point.model, point.judge_model, *sorted(point.rubrics.items())


def _kind(document: Any) -> object:
    return document.get("kind") if isinstance(document, dict) else None


def _under(folder: Path) -> Iterator[Path]:
    """A run counts once, though it has a summary and a `baseline.json` to adopt."""
    if is_run(folder) or (folder / SUMMARY).is_file():
        yield folder
        return
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.is_symlink() and not path.name.startswith("."):
            yield from _under(path)
        elif path.suffix == ".json" and path.is_file():
            with path.open("rb") as file:
                opening = file.read(200)
            if baseline_file.KIND.encode() in opening or b'"run_dir"' in opening:
                yield path


def _summary(path: Path, settings: Settings) -> Summary:
    try:
        return read_summary(path)
    except InputError:
        if not is_run(path):
            raise
    return summarise_folder(path, Job("measure", settings, Criteria(datetime.now(UTC).date(), Policy())))


def _known(values: Mapping[str, float | None]) -> dict[str, float]:
    return {name: value for name, value in values.items() if value is not None}


def _guessed(records: list[Record], known: Mapping[str, Suite]) -> Suite:
    """For a suite whose file is not at hand: the usual metrics of its form."""
    like = next(suite for suite in known.values() if suite.answer.has_leakage == (records[0].leakage is not None))
    return like.model_copy(update={"gap": None, "contrasts": ()})


def _figures(suite: Suite, records: list[Record]) -> dict[str, float]:
    """A baseline does not say what each prompt expects, so metrics that depend on that have no figure."""
    fields = ({"category": r.key.category, suite.variant or "": r.key.variant} for r in records)
    table = PairedLabels(suite, [replace(r, fields=f) for r, f in zip(records, fields, strict=True)])
    plain = {m.name for m in suite.metrics if not m.among and not any(case.expected for case in m.counts)}
    plain |= {gap.name for gap in suite.gaps if gap.metric in plain}
    return _known({name: table.value(MetricKey(suite.name, name)) for name in suite.headline if name in plain})
