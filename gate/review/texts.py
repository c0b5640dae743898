"""The prompts, replies and judge's reasons of a run, for the commands that show them to a person."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gate.core.files.write import read_journal
from gate.core.run import AGAIN, PromptKey, Purpose, Record, Run
from gate.core.text import digest
from gate.settings.config import DEFAULT_SUITE
from gate.store import rows
from gate.store.read import LABELS, RESPONSES
from gate.store.rows import Row


class Texts(NamedTuple):
    prompt: str | None = None
    reply: str | None = None
    reasoning: str | None = None


class RunTexts:
    """Held in memory. A row is made sense of only when it is asked for, so that a large run opens fast."""

    def __init__(self, folder: Path, run: Run) -> None:
        self._suites = {setup.suite.name: setup.suite for setup in run.manifest.suites}
        self._records: dict[tuple[int, PromptKey], Record] = {}
        self._rows: dict[tuple[int, str, str], list[Row]] = defaultdict(list)
        self.of = cache(self._find)
        for answer, purpose in ((1, Purpose.SAMPLE), (1, Purpose.CLOSER_LOOK), *enumerate(AGAIN, 2)):
            self._records |= {(answer, record.key): record for record in run.asked_for(purpose)}
            for name in (RESPONSES, LABELS):
                for _, row in read_journal(folder / purpose / name):
                    self._rows[answer, name, digest(str(row.get("prompt_id")).strip())].append(row)

    def _find(self, key: PromptKey, answer: int = 1) -> Texts:
        """Of several attempts, the one that the record stands for: a ruling must be on the reply that was shown."""
        if (record := self._records.get((answer, key))) is None:
            return Texts()
        form = self._suites[key.suite].answer
        replies, labels = (list(self._attempts(answer, name, key)) for name in (RESPONSES, LABELS))
        reply = next((row for row in replies if digest(rows.reply_of(row).text) == record.reply_hash), {})
        labels = [row for row in labels if row.get("response_sha256") in (None, record.reply_hash)]
        usable = (row for row in labels if row.get(form.label_field) and not row.get("error"))
        label = next(usable, labels[-1] if labels else {})
        prompt = replies[-1].get("prompt_text") if replies else None
        found = (prompt, reply.get("response_text"), label.get(form.reason_field) or label.get("error"))
        return Texts(*(str(text) if text else None for text in found))

    def _attempts(self, answer: int, name: str, key: PromptKey) -> Iterator[Row]:
        # An id that was a prompt's text is known by its hash.
        for row in self._rows.get((answer, name, digest(key.id))) or self._rows.get((answer, name, key.id)) or []:
            in_suite = (row.get("suite") or DEFAULT_SUITE) == key.suite
            if in_suite and rows.record_of(self._suites[key.suite], row, name).key == key:
                yield row
