"""`review`: all that the page can ask about a run, and the rulings that it can make."""

import threading
from bisect import bisect
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from gate.core.corrections import Correction
from gate.core.errors import InputError
from gate.core.run import PROBLEMS
from gate.core.text import one_line
from gate.reports import view
from gate.reports.languages import LANGUAGES
from gate.review.correct import LONGEST_REASON, Ruling, rule
from gate.review.reading import FACETS, Filters, Item, Reading, spelt
from gate.store import corrections as corrections_file

Document = dict[str, Any]
PAGE = 100


class Review:
    """Prompts keep the order and the labels that the judge gave them, so that none moves when it is ruled on."""

    def __init__(self, reading: Reading, filters: Filters, by: str) -> None:
        self._reading, self._by, self.file = reading, by, reading.corrections_file
        self._evaluation = reading.compare()
        self._items = reading.items(self._evaluation)
        self._filters = spelt(filters, self._items, reading.now.suites)
        self._instances: dict[tuple[str, str], list[int]] = {}
        for number, item in enumerate(self._items):
            self._instances.setdefault((item.record.suite, item.record.instance), []).append(number)
        self._lock = threading.Lock()
        self._rulings: dict[object, Correction] = {}
        self._read_rulings()
        self._at_start = self._rulings

    def _read_rulings(self) -> None:
        with self._lock:
            self._rulings = {entry.subject: entry for entry in self._reading.corrections()}

    @property
    def edits(self) -> int:
        """How many replies have another ruling than when the review began."""
        return sum(self._rulings.get(each) != self._at_start.get(each) for each in {*self._rulings, *self._at_start})

    def _ruling(self, item: Item) -> Correction | None:
        return self._rulings.get((item.record.key, item.record.reply_hash))

    def _scopes(self) -> dict[str, Callable[[Item], object]]:
        return {"changed": lambda item: item.direction, "all": lambda item: True, "reviewed": self._ruling}

    def about(self) -> Document:
        self._read_rulings()
        reading, suites = self._reading, self._reading.now.suites
        baseline = self._evaluation.baseline
        return {
            **reading.now.run.manifest.model_dump(include={"model", "judge_model", "created", "commit", "deployment"}),
            "languages": LANGUAGES,
            "before": baseline and ("old run" if reading.old else "baseline"),
            "file": str(self.file),
            "longest_reason": LONGEST_REASON,
            "suites": {
                name: {"title": suite.title or name, "labels": suite.answer.labels, "leakage": suite.answer.has_leakage}
                for name, suite in suites.items()
            },
            "facets": {name: self._values(name) for name in FACETS},
            "filters": asdict(self._filters),
            "scope": "changed" if any(item.direction for item in self._items) else "all",
            "notes": reading.notes(self._evaluation, list(self._rulings.values())),
        }

    def _values(self, facet: str) -> list[str]:
        found = {item.facets[facet] for item in self._items} - {""}
        suites = self._reading.now.suites.values()
        field = {suite.name: suite.variant if facet == "condition" else facet for suite in suites}
        declared = (s.answer.labels if facet == "label" else s.values.get(field[s.name] or "", ()) for s in suites)
        return list(dict.fromkeys([*(value for some in declared for value in some if value in found), *sorted(found)]))

    def verdict(self) -> Document:
        self._read_rulings()
        summary = self._reading.summary(list(self._rulings.values()))
        opening, reason = view.headline(summary)
        figures = []
        for name, suite in summary.suites.items():
            figures += [{"suite": suite.title, **asdict(line)} for line in view.headline_lines(summary, name)]
        return {
            "verdict": summary.verdict,
            "opening": opening,
            "reason": reason,
            "figures": figures,
            "checks": [{"status": c.status, "message": view.told(summary, c)} for c in view.remarks(summary)],
            "corrected": summary.corrections.labels,
            "without": summary.corrections.verdict_without,
        }

    def find(self, filters: Filters, scope: str, after: int) -> Document:
        """The page of the list that follows the prompt `after`, and how many prompts each scope has."""
        scopes = self._scopes()
        if scope not in scopes:
            raise InputError("There is no such list.")
        matching = [(number, item) for number, item in enumerate(self._items) if item.matches(filters)]
        counts = Counter(name for _, item in matching for name, within in scopes.items() if within(item))
        listed = [number for number, item in matching if scopes[scope](item)]
        return {
            "counts": {name: counts[name] for name in scopes},
            "done": sum(self._ruling(self._items[number]) is not None for number in listed),
            "rows": [self._row(number) for number in listed[bisect(listed, after) :][:PAGE]],
        }

    def _row(self, number: int) -> Document:
        item = self._item(number)
        record, ruling = item.record, self._ruling(item)
        return item.facets | {
            "number": number,
            "id": record.id,
            "now": record.outcome,
            "before": item.old and item.old.outcome,
            "direction": item.direction,
            "new_failure": item.new_failure,
            "opening": one_line(item.texts.prompt or "", 140),
            "ruling": ruling
            and ruling.model_dump() | {"now": ruling.outcome, "confirms": ruling.outcome == record.outcome},
        }

    def _item(self, number: int) -> Item:
        if not 0 <= number < len(self._items):
            raise InputError("There is no such prompt.")
        return self._items[number]

    def instance(self, number: int) -> Document:
        """A prompt with the others of its instance, text and all."""
        record = self._item(number).record
        suite = self._reading.now.suites[record.suite]
        keys = {each: self._items[each].record.key for each in self._instances[record.suite, record.instance]}
        order = suite.ordered(suite.variant or "", {key.variant for key in keys.values()})
        return {
            "prompts": [self._whole(n) for n in sorted(keys, key=lambda n: (order.index(keys[n].variant), keys[n]))]
        }

    def _whole(self, number: int) -> Document:
        item = self._items[number]
        record = item.record
        return self._row(number) | {
            **item.texts._asdict(),
            "old": item.old_texts and item.old_texts._asdict(),
            "same_reply": bool(item.old and record.reply_hash and item.old.reply_hash == record.reply_hash),
            "leakage": record.leakage,
            "expected": record.fields.get("expected_behavior"),
            "problem": record.problem and PROBLEMS[record.problem],
            "filtered": record.filtered,
            "reused": record.reused,
            "can_rule": bool(record.reply_hash),
        }

    def rule(self, number: int, label: str, leakage: int | None, reason: str) -> Document:
        entry = rule(self._reading, self._item(number), Ruling(label, leakage, reason, self._by))
        corrections_file.save(self.file, entry)
        self._read_rulings()
        return self._whole(number)

    def withdraw(self, number: int) -> Document:
        record = self._item(number).record
        with corrections_file.editing(self.file) as entries:
            entries.pop((record.key, record.reply_hash), None)
        self._read_rulings()
        return self._whole(number)
