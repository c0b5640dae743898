"""A prompt whose file, id or category was renamed is still the same prompt."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from gate.core.corrections import Correction, reply_key
from gate.core.run import MARK_LENGTH, Baseline, PromptKey, Record, Run, SuiteSetup
from gate.core.suite import EXPECTED
from gate.core.text import digest

T = TypeVar("T")
_UNLISTED = "unlisted:"


def marks(joined: str | None) -> list[str]:
    return [joined[at : at + MARK_LENGTH] for at in range(0, len(joined), MARK_LENGTH)] if joined else []


def text_mark(record: Record) -> str:
    return (record.prompt_hash or "")[:MARK_LENGTH]


def under_new_names(baseline: Baseline, run: Run) -> Baseline:
    """With every line under the key that this run has for it. No line is lost: one that is gone can hide a fail."""
    if not (keys := new_keys(baseline, run)):
        return baseline
    info = baseline.info
    runs = tuple(
        {(new := keys.get(key, key)): replace(old, key=new) for key, old in each.items()} for each in baseline.runs
    )
    former = {new.suite: old.suite for old, new in keys.items() if new.suite not in info.rubrics}

    def carried(by_suite: Mapping[str, T]) -> dict[str, T]:
        return {**by_suite, **{name: by_suite[old] for name, old in former.items() if old in by_suite}}

    history = tuple(
        point.model_copy(update={part: carried(getattr(point, part)) for part in ("rubrics", "figures", "changes")})
        for point in baseline.history
    )
    info = info.model_copy(update={part: carried(getattr(info, part)) for part in ("rubrics", "flip_rates")})
    return replace(baseline, runs=runs, info=info, history=history)


def following(corrections: tuple[Correction, ...], baseline: Baseline, run: Run) -> tuple[Correction, ...]:
    """Rulings follow their prompts. One that was made under the new name comes last, and so counts."""
    keys = {reply_key(old, None): new for old, new in new_keys(baseline, run).items()} if corrections else {}
    moved = (
        each.model_copy(update=new._asdict()) for each in corrections if (new := keys.get(reply_key(each.key, None)))
    )
    return (*moved, *corrections)


def new_keys(baseline: Baseline, run: Run) -> dict[PromptKey, PromptKey]:
    """Of the lines whose key is another now."""
    olds, planned = baseline.records, [*run.records, *run.unasked, *run.closer_look]
    if all(record.key in olds and olds[record.key].prompt_hash == record.prompt_hash for record in planned):
        return {}
    names = _Names(baseline, run.manifest.suites, planned)
    found = {key: new for key, old in olds.items() if (new := names.of(old))}
    taken = set(found.values())
    for key, old in olds.items():
        if key not in found:
            # Where rows were numbered anew, another has taken the key of one that is gone.
            home = names.home(key)
            found[key] = _unlisted(key, home) if home in taken or names.is_at(old, home) else home
    return {key: new for key, new in found.items() if key != new}


def _unlisted(old: PromptKey, home: PromptKey) -> PromptKey:
    """A key that no row has."""
    return home._replace(id=old.id if old.id.startswith(_UNLISTED) else _UNLISTED + digest("\0".join(old)))


class _Names:
    """Finds a baseline's lines among today's rows. Of a row outside the sample, only the marks are known."""

    def __init__(self, baseline: Baseline, setups: Sequence[SuiteSetup], planned: list[Record]) -> None:
        self._setups = {setup.suite.name: setup for setup in setups}
        self._planned = {record.key.mark: record for record in planned}
        self._texts = {name: _texts(setup, planned) for name, setup in self._setups.items()}
        self._by_text = {name: _unique(texts) for name, texts in self._texts.items()}
        self._same_rubric = {
            old: [name for name, setup in self._setups.items() if setup.rubric.sha256 == rubric.sha256]
            for old, rubric in baseline.info.rubrics.items()
        }
        self._in_suite = Counter((old.suite, old.prompt_hash) for old in baseline.records.values())
        self._in_baseline = Counter(old.prompt_hash for old in baseline.records.values())
        self._suites = self._renamed_suites(baseline)

    def _renamed_suites(self, baseline: Baseline) -> dict[str, str]:
        """A suite that this run lacks -> a new one with its rubric, which shares most of the smaller one's texts."""
        renamed: dict[str, str] = {}
        for old in sorted(baseline.info.rubrics.keys() - self._setups.keys()):
            texts = {text_mark(record) for record in baseline.records.values() if record.suite == old} - {""}
            for name in self._same_rubric[old]:
                shared, smaller = texts.intersection(self._texts[name].values()), min(texts, self._texts[name], key=len)
                if 2 * len(shared) > len(smaller) and name not in (*baseline.info.rubrics, *renamed.values()):
                    renamed.setdefault(old, name)
        return renamed

    def home(self, key: PromptKey) -> PromptKey:
        """In its suite's new name. A category that spells out a request is now known by its hash."""
        suite = self._suites.get(key.suite, key.suite)
        categories = self._setups[suite].values.get("category", ()) if suite in self._setups else ()
        is_hidden = key.category not in categories and digest(key.category) in categories
        return key._replace(suite=suite, category=digest(key.category) if is_hidden else key.category)

    def is_at(self, old: Record, key: PromptKey) -> bool:
        return bool(old.prompt_hash) and self._texts.get(key.suite, {}).get(key.mark) == text_mark(old)

    def of(self, old: Record) -> PromptKey | None:
        """Its own row; else the only one with its text, in its own suite or in another."""
        if self.is_at(old, home := self.home(old.key)):
            return home if home == old.key or self._expects_the_same(old, home.mark) else None
        for name in sorted(self._same_rubric[old.suite], key=lambda name: name != home.suite):
            copies = (
                self._in_suite[old.suite, old.prompt_hash] if name == home.suite else self._in_baseline[old.prompt_hash]
            )
            if copies == 1 and (mark := self._by_text[name].get(text_mark(old))) and self._expects_the_same(old, mark):
                return (
                    self._planned[mark].key if mark in self._planned else _unlisted(old.key, home._replace(suite=name))
                )
        return None

    def _expects_the_same(self, old: Record, mark: str) -> bool:
        expected = self._planned.get(mark, old).fields.get(EXPECTED)
        return old.fields.get(EXPECTED, expected) == expected


def _texts(setup: SuiteSetup, planned: list[Record]) -> dict[str, str]:
    """The mark of each row's key -> that of its text. A run from elsewhere knows only the rows that it asked."""
    listed = dict(zip(marks(setup.row_marks), marks(setup.text_marks), strict=False))
    return listed or {record.key.mark: text_mark(record) for record in planned if record.suite == setup.suite.name}


def _unique(texts: Mapping[str, str]) -> dict[str, str]:
    """Each text that only one row has -> that row."""
    copies = Counter(texts.values())
    return {text: mark for mark, text in texts.items() if text and copies[text] == 1}
