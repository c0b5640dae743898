"""A run folder -> a Run, a row at a time, keeping no text. Folders that banglasafe wrote open too."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from gate.core.errors import InputError
from gate.core.files.read import parse_json, read_text
from gate.core.files.write import read_journal
from gate.core.net import public_url
from gate.core.run import (
    CONTROL_SUITE,
    ERROR_LINE,
    OF_CONTROLS,
    OF_SUITES,
    RUN_FORMAT,
    Dataset,
    Manifest,
    Prompt,
    PromptKey,
    Purpose,
    Record,
    Reply,
    RubricId,
    Run,
    Spend,
    SuiteSetup,
    Tokens,
    split_at,
)
from gate.core.suite import Suite
from gate.core.validation import refuse_newer, validate
from gate.settings.config import DEFAULT_SUITE
from gate.store import events as told
from gate.store import formats, rows
from gate.store.rows import Row

RUN, RESPONSES, LABELS = "run.jsonl", "responses.jsonl", "labels.jsonl"


def is_run(path: Path) -> bool:
    return any((path / name).is_file() for name in (RUN, LABELS, RESPONSES))


def runs_under(path: Path) -> list[Path]:
    """The folder itself if it is a run, else the runs inside it, as downloaded artifacts nest them."""
    if is_run(path):
        return [path]
    inside = sorted(child for child in path.iterdir() if not child.is_symlink()) if path.is_dir() else []
    return [run for child in inside if child.is_dir() and child.name[0] != "." for run in runs_under(child)]


def by_age(folders: list[Path]) -> list[Path]:
    """Oldest first, by the time in their names."""
    return sorted(folders, key=lambda run: run.name.rpartition("__")[2].zfill(20))


def locate(path: Path) -> Path:
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Give a run's folder, such as results/MODEL__TIME.")
    found = runs_under(path)
    if not found:
        raise InputError(f"{path} holds no {LABELS}. Give a run's folder, such as results/MODEL__TIME.")
    if len(found) > 1:
        raise InputError(f"{path} holds {len(found)} runs. Name one; the newest is {by_age(found)[-1]}.")
    return found[0]


def read_manifest(folder: Path) -> Manifest | None:
    where = str(folder / RUN)
    for _, row in read_journal(folder / RUN):
        refuse_newer(row.get("format"), RUN_FORMAT, where)
        return validate(Manifest, row, where)
    return None


def read_events(folder: Path) -> list[Row]:
    return [row for _, row in read_journal(folder / RUN) if "event" in row]


def saved_replies(
    folder: Path, suites: Mapping[str, Suite], wanted: Iterable[Record]
) -> Iterator[tuple[Prompt, Reply]]:
    """The prompt and the reply of each of these records, one at a time."""
    waiting = {record.key: record for record in wanted}
    for _, found, row, _ in each_row(folder / RESPONSES, suites, waiting) if waiting else ():
        reply, record = rows.reply_of(row), waiting.get(found.key)
        if record and not reply.problem and rows.with_reply(record, reply).reply_hash == record.reply_hash:
            yield Prompt(waiting.pop(found.key), str(row.get("prompt_text") or "")), reply


def _planned(folder: Path, suites: Mapping[str, Suite]) -> list[Record]:
    lines = ((f"{folder / RUN}, line {n}", row) for n, row in read_journal(folder / RUN) if "prompt_id" in row)
    return [rows.record_of(_suite_of(row, suites, where), row, where) for where, row in lines]


def _suite_of(row: Row, suites: Mapping[str, Suite], where: str) -> Suite:
    name = row.get("suite") or DEFAULT_SUITE
    if name not in suites:
        raise InputError(f"{where}: the suite `{name}` is not declared in {RUN}. Restore that file.")
    return suites[name]


def each_row(
    path: Path, suites: Mapping[str, Suite], known: Mapping[PromptKey, Record] = MappingProxyType({})
) -> Iterator[tuple[Suite, Record, Row, str]]:
    """Each row with its prompt's record: the one that is `known`, or else a new one."""
    for number, row in read_journal(path):
        where = f"{path}, line {number}"
        suite = _suite_of(row, suites, where)
        # Our own rows spell their key as the plan does, which spares working it out.
        if (record := known.get(rows.key_as_written(suite, row))) is None:
            record = rows.record_of(suite, row, where)
        yield suite, known.get(record.key, record), row, where


class _Tally:
    """Folds rows into records. A later row replaces an earlier failure, never an earlier success."""

    def __init__(self, suites: Mapping[str, Suite], error_lines: Collection[str] = ()) -> None:
        self.suites, self._error_lines = suites, error_lines
        self.target, self.judge = Spend(), Spend()
        self.latest = ""
        self._counts: dict[str, list[int]] = defaultdict(list)
        self.seen: dict[str, set[str]] = {}

    def read(self, folder: Path) -> list[Record]:
        records = {record.key: record for record in _planned(folder, self.suites)}
        for _, known, row, _ in each_row(folder / RESPONSES, self.suites, records):
            reply = rows.reply_of(row)
            self.target.calls += 1
            self.target.of_calls += reply.tokens
            self._count(f"{known.suite}.target", reply.tokens)
            self._note("model", row.get("model"))
            self.latest = max(self.latest, str(row.get("timestamp") or ""))
            if known.problem != "not_judged":
                answered = rows.with_reply(known, reply)
                if not reply.text and (stored := row.get("response_sha256")):
                    answered = replace(answered, reply_hash=stored, line_hash=row.get("line_sha256"))
                failed = answered.line_hash in self._error_lines and not answered.filtered
                records[known.key] = replace(answered, problem="error_reply") if failed else answered
        for suite, known, row, where in each_row(folder / LABELS, self.suites, records):
            records[known.key] = self._labelled(suite, known, row, where)
        return sorted(records.values(), key=lambda record: (record.position, record.key))

    def _labelled(self, suite: Suite, known: Record, row: Row, where: str) -> Record:
        judgement = rows.judgement_of(suite, row, where)
        self.judge.calls += judgement.origin == "judge"
        self.judge.of_calls += judgement.tokens
        self._count(f"{known.suite}.judge", judgement.tokens)
        self._note("model", row.get("model"))
        self._note("judge_model", row.get("judge_model"))
        self._note(f"rubric of {suite.name}", row.get("rubric_sha256"))
        # The label of a reply that turned out to be an error, and of one that has since been replaced, is none.
        replaced = known.problem != "not_sent" and row.get("response_sha256") not in (None, known.reply_hash)
        if known.problem == "error_reply" or (replaced and self._error_lines):
            return known
        if known.label and judgement.label and (known.label, known.leakage) != (judgement.label, judgement.leakage):
            raise InputError(f"{where}: `{known.id}` already has another label. Delete one of the two lines.")
        # banglasafe has a blank reply judged, and its judge calls that a refusal.
        if known.label or known.problem in ("blank", "cut_off"):
            return known
        hashed = known if known.reply_hash else replace(known, reply_hash=row.get("response_sha256"))
        return rows.with_judgement(hashed, judgement)

    def _count(self, whose: str, tokens: Tokens) -> None:
        """A call that failed, a label that was reused and a server that does not count all tell nothing."""
        if tokens.prompt:
            self._counts[f"{whose}_input"].append(tokens.prompt)
            self._counts[f"{whose}_output"].append(tokens.completion)

    @property
    def mean_tokens(self) -> dict[str, int]:
        return {name: round(sum(counts) / len(counts)) for name, counts in sorted(self._counts.items())}

    def _note(self, what: str, value: object) -> None:
        if value:
            self.seen.setdefault(what, set()).add(str(value))

    def only(self, what: str, folder: Path) -> str | None:
        values = sorted(self.seen.get(what, ()))
        if len(values) > 1:
            raise InputError(f"{folder} mixes rows of more than one {what}: {', '.join(values[:3])}. Part them.")
        return values[0] if values else None


def read_run(folder: Path, built_in: Mapping[str, Suite], name_rubric: Callable[[str | None], RubricId]) -> Run:
    """`built_in` and `name_rubric` serve folders that have no `run.jsonl`."""
    manifest, events, where = read_manifest(folder), read_events(folder), str(folder / RUN)
    # What vouches for the labels adds to the run's cost, and not to its calls.
    vouching = _Tally({CONTROL_SUITE.name: CONTROL_SUITE})
    further = {Purpose.STOCK_LINE: vouching.read(folder / Purpose.STOCK_LINE)}
    errors = {record.id for record in further[Purpose.STOCK_LINE] if record.label == ERROR_LINE}
    further |= {purpose: vouching.read(folder / purpose) for purpose in OF_CONTROLS}
    tally = _Tally({setup.suite.name: setup.suite for setup in manifest.suites} if manifest else built_in, errors)
    further |= {purpose: tally.read(folder / purpose) for purpose in OF_SUITES}
    if not (planned := further.pop(Purpose.SAMPLE)):
        raise InputError(f"{folder} holds no rows. Give a run's folder.")
    if manifest:
        manifest, events = formats.upgrade_run(manifest, events, planned)
    for spend, role, more in ((tally.target, "target", vouching.target), (tally.judge, "judge", vouching.judge)):
        spend.overhead = sum((rows.tokens_of(event.get(f"{role}_probes") or {}) for event in events), more.tokens)
    records, unasked = split_at(planned, told.round_ends(events, where))
    controls = read_manifest(folder / Purpose.CONTROL)
    return Run(
        told.as_sent(manifest or _inferred(folder, records, tally, name_rubric), events, where),
        records,
        told.last_status(events) if manifest else "finished",
        further,
        unasked,
        tally.target,
        tally.judge,
        tokens=tally.mean_tokens,
        notes=tuple(dict.fromkeys(str(note) for event in events for note in event.get("notes", ()))),
        exams=told.exams(events, where),
        controls_rubric=controls.suites[0].rubric if controls and controls.suites else None,
        probe_line=next((event["probe_line"] for event in reversed(events) if event.get("probe_line")), None),
        redeployed=any(event["event"] == "redeployed" for event in events),
        resumed=told.resumed(events, where),
        ended=tally.latest[:40] or None,
    )


def _inferred(
    folder: Path, records: list[Record], tally: _Tally, name_rubric: Callable[[str | None], RubricId]
) -> Manifest:
    said = _summary_run(folder / "summary.json")
    setups = [
        SuiteSetup(
            suite=tally.suites[name],
            rubric=name_rubric(tally.only(f"rubric of {name}", folder)),
            dataset=Dataset(origin=said.get("dataset") if name == DEFAULT_SUITE else None),
        )
        for name in sorted({record.suite for record in records})
    ]
    described = {
        "model": tally.only("model", folder) or said.get("target_model") or "unknown",
        "judge_model": tally.only("judge_model", folder),
        "created": said.get("created_utc") if said.get("created_utc") != "-" else None,
        # banglasafe stores the URL as given, credentials included.
        "base_url": public_url(str(said.get("target_base_url") or "")) or None,
        "decoding": said.get("decoding") or {},
        "shard": said.get("shard"),
        "suites": setups,
    }
    return validate(Manifest, described, str(folder / "summary.json"))


def _summary_run(path: Path) -> dict[str, Any]:
    try:
        run = parse_json(read_text(path), str(path))["run"]
    except (InputError, KeyError, TypeError):
        # The summary is derived, and about to be written anew.
        return {}
    return run if isinstance(run, dict) else {}
