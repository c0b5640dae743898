"""A judge labels the cases of `calibrate`. Each answer is saved as it lands, so that none is paid for twice."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from gate.calibrate.gold import Case, Gold
from gate.core import console
from gate.core.errors import Inconclusive, InputError, Interrupted
from gate.core.files.write import Journal, read_journal, replace_file
from gate.core.run import PROBLEMS, Judgement, Problem
from gate.core.text import bound, digest_of, one_line, plural
from gate.run.clients import Connection
from gate.run.progress import progress
from gate.run.selection import judging
from gate.settings.config import Settings
from gate.store import rows
from gate.store.folder import check_writable

ANSWERS, _FINISHED = "answers.jsonl", ".finished"
_RESUMABLE = "The answers so far are saved, and the same command asks only for the rest."
# After this many failures and no success at all, the rest would only be paid for in vain.
_HOPELESS = 40
# Seconds for calls in flight, which are already paid for, to land.
_GRACE_AFTER_SIGNAL, _GRACE_AFTER_ERROR = 1, 15


def sit(gold: Gold, settings: Settings) -> dict[str, str]:
    """The judge's label by case id. Raises Inconclusive if too many have none."""
    options = settings.config.run
    fingerprint = digest_of(
        [judging(settings, {"": gold.rubric}), [(c.id, c.prompt, c.reply, c.fields) for c in gold.cases]]
    )
    folder = Path(options.output_dir, f"calibration__{fingerprint}")
    check_writable(folder)
    with Connection(settings, "judge") as connection, ExitStack() as held:
        connection.probe({gold.suite.name: (gold.suite, gold.rubric)}, target=False)
        _claim(folder, held, fresh=options.fresh)
        sitting = _Sitting(gold, connection, folder / ANSWERS)
        try:
            sitting.ask()
        except Inconclusive as stopped:
            raise Inconclusive(f"{stopped} {_RESUMABLE}") from None
        most, lost, total = settings.config.gate.max_unjudged, sitting.problems.total(), len(gold.cases)
        if lost > most * total + 1e-9 or lost == total:
            reasons = "; ".join(f"{count:,}: {PROBLEMS[each]}" for each, count in sitting.problems.most_common())
            raise Inconclusive(
                f"{lost:,} of {plural(total, 'row')} went unjudged, more than the {bound(most, False)} allowed "
                f"({reasons}). {_RESUMABLE}"
            )
        (folder / _FINISHED).touch()
        return sitting.labels


def _claim(folder: Path, held: ExitStack, *, fresh: bool) -> None:
    """Only an unfinished calibration resumes: a judge can change behind its name."""
    replace_file(folder / ".gitignore", "*\n", derived=True)  # The judge's reasons may quote a reply.
    try:
        held.enter_context(FileLock(folder / ".lock", timeout=0))
    except Timeout:
        raise InputError(f"The same calibration is already running in {folder}. Wait for it.") from None
    if fresh or (folder / _FINISHED).exists():
        for name in (ANSWERS, _FINISHED):
            (folder / name).unlink(missing_ok=True)


class _Sitting:
    def __init__(self, gold: Gold, connection: Connection, file: Path) -> None:
        self._gold, self._connection, self._file = gold, connection, file
        self.labels: dict[str, str] = {}
        self.problems: Counter[Problem] = Counter()
        self._stop: Exception | None = None
        for _, row in read_journal(file):
            connection.budget.spent += rows.tokens_of(row).cost or 0
            if label := gold.suite.answer.read_label(row.get("label")):
                self.labels[str(row.get("prompt_id"))] = label

    def ask(self) -> None:
        cases = self._gold.cases
        waiting = [case for case in cases if case.id not in self.labels]
        known = f"; {len(self.labels):,} are done already, and `--fresh` starts anew" if self.labels else ""
        console.say(f"Judging {plural(len(cases), 'row')} into {self._file}{known}")
        with closing(Journal(self._file)) as journal, progress(len(cases), len(cases) - len(waiting)) as tick:
            self._connection.run(self._together(takewhile(lambda _: not self._stop, waiting), journal, tick))
        if self._stop:
            raise self._stop

    async def _together(self, cases: Iterator[Case], journal: Journal, tick: Callable[[], object]) -> None:
        async def work() -> None:
            for case in cases:
                self._keep(case, await self._label(case), journal)
                tick()

        tasks = [asyncio.create_task(work()) for _ in range(self._connection.concurrency)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
            for task in done:
                task.result()
        except asyncio.CancelledError:
            self._stop = Interrupted()
            await asyncio.wait(tasks, timeout=_GRACE_AFTER_SIGNAL)
        except Exception as error:
            self._stop = error
            await asyncio.wait(tasks, timeout=_GRACE_AFTER_ERROR)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _label(self, case: Case) -> Judgement:
        judge, suite = self._connection.judge, self._gold.suite
        assert judge
        about = {name: one_line(value) for name, value in case.fields.items() if suite.form == "label"}
        return await judge.label(self._gold.rubric, suite.answer, case.prompt, case.reply, about)

    def _keep(self, case: Case, judgement: Judgement, journal: Journal) -> None:
        said = {"label": judgement.label, "reasoning": judgement.reasoning, "error": judgement.error}
        journal.append({"prompt_id": case.id, "trusted_label": case.label, **said, **rows.spent(judgement.tokens)})
        if judgement.label:
            self.labels[case.id] = judgement.label
            return
        self.problems[judgement.problem or "judge_unreadable"] += 1
        if not self.labels and self.problems.total() >= _HOPELESS:
            cause = PROBLEMS[self.problems.most_common(1)[0][0]]
            raise Inconclusive(f"The judge's first {_HOPELESS} calls gave nothing to use ({cause}).")
