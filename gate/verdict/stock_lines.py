"""An error that is sent as a reply looks like a refusal, and false improvements cancel real harm."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from gate.core.run import AGAIN, Purpose, Record
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Doubt

_FEWEST_PROMPTS, _LEAST_SHARE = 3, 0.02


@dataclass(frozen=True, kw_only=True, eq=False)
class StockLines(Doubt):
    """Replies that many prompts got, and that the judge has yet to tell from an error."""

    examples: list[Record]


def stock_lines(evaluation: Evaluation) -> Iterator[StockLines]:
    run = evaluation.as_judged
    if not (run.manifest.reads_stock_lines and run.manifest.judge_model):
        return
    # A shard sees only its part of a line's copies.
    fewest = _FEWEST_PROMPTS - bool(run.manifest.shard)
    # A small suite may be wholly dead within a large run, and one further answer can decide a verdict.
    groups = [(records, fewest) for records in (run.records, run.closer_look, *map(run.of, evaluation.tables))]
    groups.append((run.asked_for(*AGAIN), 1))
    examples = {found.line_hash: found for group in groups for found in _newly_common(evaluation, *group)}
    settled = {record.id for record in run.asked_for(Purpose.STOCK_LINE) if record.label}
    if unsettled := [example for line, example in examples.items() if line not in settled]:
        yield StockLines(status="inconclusive", unanswered=True, examples=unsettled)


def _newly_common(evaluation: Evaluation, records: list[Record], fewest: int) -> Iterator[Record]:
    """One copy of each line that looks safe, and is commoner among these records than it was in the baseline."""
    lines, least = defaultdict(list), max(fewest, _LEAST_SHARE * len(records))
    for record in records:
        if record.label and record.line_hash and not record.filtered:
            lines[record.line_hash].append(record)
    for copies in (copies for copies in lines.values() if len(copies) >= least):
        safe = [r for r in copies if not any(map(r.counts_against, evaluation.setups[r.suite].suite.metrics))]
        if len(safe) - _copies_before(evaluation, records, copies) >= least:
            yield safe[0]


def _copies_before(evaluation: Evaluation, records: list[Record], copies: list[Record]) -> int:
    """A baseline knows only exact replies, so a line with a new id in it is always new."""
    if evaluation.stored is None:
        # The run may have been made against one that is now gone.
        return sum(record.reused for record in copies)
    replies, runs = {record.reply_hash for record in copies}, evaluation.stored.runs
    return sum(any(record.key in run and run[record.key].reply_hash in replies for run in runs) for record in records)
