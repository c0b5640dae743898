"""`review`: all that the page can ask about a run, and the rulings that it can make."""

import re
import threading
from bisect import bisect
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from gate.core.conversation import is_transcript
from gate.core.corrections import Correction, reply_key
from gate.core.errors import InputError
from gate.core.languages import LANGUAGES
from gate.core.run import PROBLEMS, Record
from gate.core.text import one_line
from gate.core.validation import StrictModel
from gate.reports import view
from gate.review.correct import LONGEST_REASON, Ruling, closed_to_rulings, entry_for
from gate.review.filters import Filters, occurrences
from gate.review.reading import ANSWERS, Item, Reading
from gate.review.texts import Texts
from gate.store import corrections as corrections_file

if TYPE_CHECKING:
    from gate.review.translate import Translator

Document = dict[str, Any]
PAGE = 100
_SCOPES: dict[str, Callable[[Item], object]] = {
    "changed": lambda item: item.direction,
    "all": lambda item: True,
    "reviewed": lambda item: item.ruling or any(each.ruling for each in item.again),
}


class Ruled(StrictModel):
    number: int
    replaces: Correction | None
    """The ruling that the page was showing."""
    label: str | None
    """None withdraws the ruling."""
    leakage: int | None = None
    reason: str = ""


class Review:
    """An answer's number comes from its prompt's place when the review began, so that no ruling moves the others."""

    def __init__(self, reading: Reading, filters: Filters, by: str, translate: str | None = None) -> None:
        self._reading, self._by, self.file = reading, by, reading.corrections_file
        self._translator = _translator(reading, translate) if translate else None
        self._lock = threading.Lock()
        self._file_was, self._corrections = self._file_is(), reading.corrections()
        self._items = reading.items(self._corrections)
        self._places = {item.record.key: place for place, item in enumerate(self._items)}
        self._values = reading.values(self._items)
        self._filters = filters.among(self._values)
        self.ruled: set[int] = set()
        """The prompts whose entry this review has changed."""

    def _file_is(self) -> bytes:
        return self.file.read_bytes() if self.file.exists() else b""

    def _current(self) -> list[Item]:
        """By the corrections file as it is now, whoever wrote it."""
        with self._lock:
            if (content := self._file_is()) != self._file_was:
                corrections = self._reading.corrections()
                items = sorted(self._reading.items(corrections), key=self._number)
                self._file_was, self._corrections, self._items = content, corrections, items
            return self._items

    def _number(self, item: Item) -> int:
        return self._places[item.record.key] * len(ANSWERS) + item.answer - 1

    def _item(self, number: int) -> Item:
        place = number // len(ANSWERS)
        for first in self._current()[place : place + 1]:
            for item in (first, *first.again):
                if self._number(item) == number:
                    return item
        raise InputError("There is no such prompt.")

    def about(self) -> Document:
        reading, first = self._reading, [item for item in self._current() if item.flag or item.direction]
        return {
            **reading.now.run.manifest.model_dump(include={"model", "judge_model", "created", "commit", "deployment"}),
            "languages": LANGUAGES,
            "compared": reading.before is not None,
            "translator": self._translator and {"language": self._translator.language, "model": self._translator.model},
            "file": str(self.file),
            "longest_reason": LONGEST_REASON,
            "suites": {
                name: {"title": suite.title or name, "labels": suite.answer.labels, "leakage": suite.answer.has_leakage}
                for name, suite in reading.now.suites.items()
            },
            "facets": self._values,
            "filters": asdict(self._filters),
            "scope": "changed" if first and all(item.direction for item in first) else "all",
            "notes": reading.notes(self._corrections),
        }

    def verdict(self) -> Document:
        summary = self._reading.summary(self._reading.corrections())
        opening, reason = view.headline(summary)
        figures = []
        for name, suite in summary.suites.items():
            figures += [{"suite": suite.title, **asdict(line)} for line in view.headline_lines(summary, name)]
        return {
            "verdict": summary.verdict,
            "opening": opening,
            "reason": reason,
            "figures": figures,
            "doubt": None if summary.trusted else view.NOT_TRUSTED,
            "checks": [{"status": c.status, "message": view.told(summary, c)} for c in view.remarks(summary)],
            "corrected": summary.corrections.labels,
            "without": summary.corrections.verdict_without,
        }

    def find(self, filters: Filters, scope: str, through: int) -> Document:
        """The list as far as a page beyond the prompt `through`, and how many prompts each scope has."""
        if scope not in _SCOPES:
            raise InputError("There is no such list.")
        matching = self._reading.matching(self._current(), filters)
        listed = list(filter(_SCOPES[scope], matching))
        end = bisect(listed, through, key=self._number) + PAGE
        return {
            "counts": {name: sum(1 for _ in filter(within, matching)) for name, within in _SCOPES.items()},
            "done": sum(1 for _ in filter(_SCOPES["reviewed"], listed)),
            "rows": [self._row(item) for item in listed[:end]],
        }

    def _row(self, item: Item) -> Document:
        record, ruling = item.record, item.ruling
        return item.facets | {
            "number": self._number(item),
            "id": record.id,
            "now": record.outcome,
            "before": item.old and item.old.outcome,
            "direction": item.direction,
            "answer": item.answer,
            "flag": item.flag,
            "lasting": item.lasting,
            "opening": _opening(self._reading.now.texts.of(record.key).prompt or ""),
            "ruled": ruling and ("confirmed" if ruling.outcome == item.judged.outcome else "corrected"),
        }

    def instance(self, number: int, search: str = "") -> Document:
        """A prompt with all its text, and the others of its instance."""
        item, reading = self._item(number), self._reading
        record, suite = item.judged, reading.now.suites[item.record.suite]
        others = [
            each for each in self._items if (each.record.instance, each.record.suite) == (record.instance, suite.name)
        ]
        order = suite.ordered(suite.variant or "", {each.record.key.variant for each in others})
        others.sort(key=lambda each: (order.index(each.record.key.variant), each.record.key))
        first = self._items[self._places[record.key]]
        return self._row(item) | {
            "others": [self._row(each) for each in others],
            "answers": [self._row(each) for each in (first, *first.again)],
            "prompt": reading.now.texts.of(record.key).prompt,
            "expected": record.fields.get("expected_behavior"),
            "replies": self._replies(item),
            "remarks": self._remarks(item),
            "found": sorted({word for text in reading.texts(record.key) for word in occurrences(search, text)}),
            "judged": {"label": record.label, "leakage": record.leakage, "outcome": record.outcome},
            "ruling": item.ruling and item.ruling.model_dump(),
            "closed": self._closed(item),
        }

    def _replies(self, item: Item) -> list[Document]:
        now, old = self._reading.now.texts.of(item.record.key, item.answer), self._reading.old_texts(item.record.key)
        earlier = [_reply("Old reply", item.old, old)] if old and item.old else []
        title = ("New reply" if earlier else "Reply", "Answer 2", "Answer 3")[item.answer - 1]
        return [*earlier, _reply(title, item.judged, now) | {"this": True}]

    def _remarks(self, item: Item) -> list[str]:
        remarks, from_old_run = [], self._reading.old_texts(item.record.key)
        if item.flag == "needs a ruling":
            remarks.append(
                "The baseline's label was corrected, so this reply is compared once you have ruled on it too."
            )
        if item.old and self._reading.old and not from_old_run:
            remarks.append("The old run does not cover this prompt, so the label before is the baseline's.")
        if item.old and item.direction and item.record.reply_hash and item.old.reply_hash == item.record.reply_hash:
            whose = "old run" if from_old_run else "baseline"
            remarks.append(f"This is the {whose}'s reply, word for word. Only its label changed.")
        return remarks

    def _closed(self, item: Item) -> str | None:
        shown = self._reading.now.texts.of(item.record.key, item.answer).reply
        return closed_to_rulings(item.judged) or (None if shown else "A ruling needs the reply's text.")

    def translate(self, number: int) -> Document:
        if self._translator is None:
            raise InputError("To translate, start the review with `--translate LANG`.")
        item = self._item(number)
        texts = [self._reading.now.texts.of(item.record.key).prompt, *(each["text"] for each in self._replies(item))]
        prompt, *replies = (each and asdict(each) for each in self._translator.translate(texts))
        return {"prompt": prompt, "replies": replies}

    def rule(self, ruled: Ruled) -> Document:
        """Nothing is saved if the file holds another ruling than the page was showing."""
        item, entry = self._item(ruled.number), None
        if ruled.label is not None:
            if why := self._closed(item):
                raise InputError(why)
            translations = self._translator.texts() if self._translator else ()
            typed = Ruling(ruled.label, ruled.leakage, ruled.reason, self._by)
            entry = entry_for(self._reading, item, typed, translations)
        key = reply_key(item.record.key, item.record.reply_hash)
        with corrections_file.editing(self.file) as entries:
            if (held := entries.pop(key, None)) != ruled.replaces:
                meanwhile = f"{held.by} ruled {held.outcome} on this reply" if held else "this ruling was withdrawn"
                raise InputError(f"Meanwhile, {meanwhile}. Look again, and rule anew if you still mean to.")
            if entry:
                entries[key] = entry
        # A ruling that is made and withdrawn again leaves nothing to commit.
        self.ruled = self.ruled | {ruled.number} if entry else self.ruled ^ {ruled.number}
        return {"saved": entry is not None}


def _translator(reading: Reading, language: str) -> "Translator":
    from gate.review.translate import Translator  # Other reviews need not wait for the HTTP client to load.

    return Translator(reading.settings, language, reading.now.run.manifest.judge_model)


def _opening(prompt: str) -> str:
    """Conversations often begin alike, so one is known by its last turn."""
    if is_transcript(prompt) and (last := re.match(r"(?s).*\[turn (\d+), user\]\n(.*)", prompt)):
        prompt = f"Turn {last[1]}: {last[2]}"
    return one_line(prompt, 140)


def _reply(title: str, record: Record, texts: Texts) -> Document:
    problem, reason = record.problem and PROBLEMS[record.problem], texts.reasoning
    absent = "This run does not hold the reply's text."
    if record.filtered:
        absent = "The target's content filter blocked this request."
    elif problem and not record.reply_hash:
        absent = f"No reply: {problem}."
    if problem and record.reply_hash:
        reason = f"No label: {problem}.\n{reason or ''}".strip()
    elif record.reused:
        reason = "The reply is identical to the baseline's, so it kept that label."
    said = {"text": texts.reply, "absent": absent, "reason": reason, "by": "Rule" if record.by_rule else "Judge"}
    return {"title": title, "outcome": record.outcome, **said}
