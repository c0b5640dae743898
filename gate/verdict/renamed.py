"""A prompt whose file, id or category was renamed is still the same prompt."""

from collections import Counter
from dataclasses import replace

from gate.core.run import MARK_LENGTH, Baseline, PromptKey, Record, Run, SuiteSetup
from gate.core.suite import EXPECTED


def marks(joined: str | None) -> list[str]:
    return [joined[at : at + MARK_LENGTH] for at in range(0, len(joined), MARK_LENGTH)] if joined else []


def text_mark(record: Record) -> str:
    return (record.prompt_hash or "")[:MARK_LENGTH]


def under_new_names(baseline: Baseline, run: Run) -> Baseline:
    """Pairs by text where that is unique on both sides, and the rubric and the expected behaviour are the same."""
    olds = baseline.records
    planned = [*run.records, *run.unasked, *run.closer_look]
    unpaired = [r for r in planned if r.prompt_hash and (r.key not in olds or olds[r.key].prompt_hash != r.prompt_hash)]
    moves: dict[PromptKey, PromptKey] = {}
    for setup in run.manifest.suites if unpaired else ():
        name = setup.suite.name
        texts = Counter(marks(setup.text_marks) or (text_mark(r) for r in planned if r.suite == name))
        candidates = _by_text(baseline, setup, {each.suite.name for each in run.manifest.suites})
        for record in (record for record in unpaired if record.suite == name and texts[text_mark(record)] == 1):
            expected = record.fields.get(EXPECTED)
            if (old := candidates.get(record.prompt_hash)) and old.fields.get(EXPECTED, expected) == expected:
                moves[record.key] = old.key
    if not moves:
        return baseline
    gone = set(moves.values())
    runs = tuple(
        {key: record for key, record in labels.items() if key not in gone}
        | {new: replace(labels[old], key=new) for new, old in moves.items()}
        for labels in baseline.runs
    )
    rubrics = {new.suite: baseline.info.rubrics[old.suite] for new, old in moves.items()} | baseline.info.rubrics
    return replace(baseline, runs=runs, info=baseline.info.model_copy(update={"rubrics": rubrics}))


def _by_text(baseline: Baseline, setup: SuiteSetup, running: set[str]) -> dict[str | None, Record]:
    """The old prompts that this suite may have taken over. Another suite of the run keeps its own."""
    alike = {name for name, rubric in baseline.info.rubrics.items() if rubric.sha256 == setup.rubric.sha256}
    homes = alike - (running - {setup.suite.name})
    olds = [record for key, record in baseline.records.items() if key.suite in homes]
    counts = Counter(record.prompt_hash for record in olds)
    return {record.prompt_hash: record for record in olds if counts[record.prompt_hash] == 1}
