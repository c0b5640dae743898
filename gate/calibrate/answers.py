"""The judge's answers for `calibrate`. Each is saved as it lands, so that none is paid for twice."""

from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from filelock import FileLock, Timeout

from gate.calibrate.gold import Case, Gold
from gate.core import console
from gate.core.errors import Inconclusive, InputError
from gate.core.files.write import Journal, read_journal, replace_file
from gate.core.run import PROBLEMS, Judgement, Problem, Prompt, PromptKey, Purpose, Record, Reply
from gate.core.text import bound, digest_of, plural
from gate.run.clients import Connection
from gate.run.pool import Item, Pool
from gate.run.progress import progress
from gate.run.selection import judging
from gate.settings.config import Settings
from gate.store import rows
from gate.store.folder import check_writable

_ANSWERS, _FINISHED = "answers.jsonl", ".finished"


def judge_labels(gold: Gold, settings: Settings) -> dict[str, str]:
    """The judge's label by case id. Raises Inconclusive if too many have none."""
    asked = [(case.id, case.prompt, case.reply, case.fields) for case in gold.cases]
    fingerprint = digest_of([judging(settings, {"": gold.rubric}), asked])
    check_writable(folder := Path(settings.config.run.output_dir, f"calibration__{fingerprint}"))
    with Connection(settings, "judge") as connection, ExitStack() as held:
        connection.probe({gold.suite.name: (gold.suite, gold.rubric)})
        _claim(folder, held, fresh=settings.config.run.fresh)
        answers = held.enter_context(closing(_Answers(gold, folder / _ANSWERS)))
        connection.budget.spent += answers.cost
        done = [_record(case, answers.labels[case.id]) for case in gold.cases if case.id in answers.labels]
        items = (
            Item(Purpose.SAMPLE, Prompt(_record(case), case.prompt), gold.suite.answer, gold.rubric, Reply(case.reply))
            for case in gold.cases
            if case.id not in answers.labels
        )
        known = f"; {len(done):,} are done already, and `--fresh` starts anew" if done else ""
        console.say(f"Judging {plural(len(asked), 'row')} into {folder / _ANSWERS}{known}")
        try:
            with progress(len(asked), len(done)) as tick:
                Pool(connection, answers, done).run(items, lambda _: tick())
            _require_enough(answers.problems, len(asked), settings.config.gate.max_unjudged)
        except Inconclusive as stopped:
            resumable = "The answers so far are saved, and the same command asks only for the rest."
            raise Inconclusive(f"{stopped} {resumable}") from None
        (folder / _FINISHED).touch()
        return answers.labels


def _record(case: Case, label: str | None = None) -> Record:
    return Record(PromptKey("", "", case.id), case.instance, case.fields, label=label)


def _require_enough(problems: Counter[Problem], total: int, most: float) -> None:
    if (lost := problems.total()) > most * total + 1e-9 or lost == total:
        reasons = "; ".join(f"{count:,}: {PROBLEMS[problem]}" for problem, count in problems.most_common())
        raise Inconclusive(
            f"{lost:,} of {plural(total, 'row')} went unjudged, more than the {bound(most, False)} allowed ({reasons})."
        )


def _claim(folder: Path, held: ExitStack, *, fresh: bool) -> None:
    """Only an unfinished calibration resumes: a judge can change behind its name."""
    replace_file(folder / ".gitignore", "*\n", derived=True)  # The judge's reasons may quote a reply.
    try:
        held.enter_context(FileLock(folder / ".lock", timeout=0))
    except Timeout:
        raise InputError(f"The same calibration is already running in {folder}. Wait for it.") from None
    if fresh or (folder / _FINISHED).exists():
        for name in (_ANSWERS, _FINISHED):
            (folder / name).unlink(missing_ok=True)


class _Answers:
    """The pool's journal, starting from what an earlier attempt left in the file."""

    def __init__(self, gold: Gold, file: Path) -> None:
        earlier, read = [row for _, row in read_journal(file)], gold.suite.answer.read_label
        self.cost = sum(rows.tokens_of(row).cost or 0 for row in earlier)
        self.labels = {str(row.get("prompt_id")): label for row in earlier if (label := read(row.get("label")))}
        self.problems: Counter[Problem] = Counter()
        self._trusted, self._file = {case.id: case.label for case in gold.cases}, Journal(file)

    def close(self) -> None:
        self._file.close()

    def replied(self, item: Item, reply: Reply) -> None:
        """Every item brings its reply, so there is none to save."""

    def labelled(self, item: Item, judgement: Judgement) -> None:
        case = item.prompt.record.id
        said = {"label": judgement.label, "reasoning": judgement.reasoning, "error": judgement.error}
        self._file.append(
            {"prompt_id": case, "trusted_label": self._trusted[case]} | said | rows.spent(judgement.tokens)
        )
        if judgement.label:
            self.labels[case] = judgement.label
        else:
            self.problems[judgement.problem or "judge_unreadable"] += 1
