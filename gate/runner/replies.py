"""Replies made elsewhere: a file of rows, completed from its suite, as a folder that `rejudge` can read."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gate.core.errors import InputError, nearest
from gate.core.files.names import fold
from gate.core.files.read import read_bytes
from gate.core.files.write import replace_file
from gate.core.run import Prompt, PromptKey, Run
from gate.core.suite import Suite
from gate.core.text import digest, json_line, tidy
from gate.runner.finish import SUMMARY
from gate.settings.config import DEFAULT_SUITE, Settings
from gate.store import rows
from gate.store.read import LABELS, RESPONSES, read_run
from gate.suites.declare import BUILT_IN, declared
from gate.suites.load import Loaded, load_suites
from gate.suites.names import request_hashes
from gate.suites.rubrics import identify
from gate.suites.tables.formats import Names
from gate.suites.tables.rows import read_table

_NAMES = {
    "prompt_id": ("prompt_id", "id"),
    "prompt_text": ("prompt_text", "prompt"),
    "response_text": ("response_text", "response", "reply", "completion"),
}
_AS_THEY_ARE = ("model", "error", "filtered", "finish_reason")
# What pandas writes for a missing value, once its column has been made text.
_MISSING = ("", "nan", "NaN", "<NA>")


class PlainReplies:
    def __init__(self, file: Path, settings: Settings) -> None:
        self._file, self._settings = file, settings
        found = [(name, *declared(name, settings.rule_files)) for name in settings.config.run.suites]
        self._chosen = {suite.name: written for written, suite, _ in found}
        self.suites = {suite.name: suite for _, suite, _ in found}
        self.folders = {suite.name: folder for _, suite, folder in found}
        self._prompts: dict[str, dict[tuple[str, str], list[Prompt]]] = {}
        names = [written for name, written in self._chosen.items() if name not in BUILT_IN]
        own = load_suites(settings, names) if names else []
        self.with_rules = {prompt.record.key: prompt for each in own for prompt in each.prompts if prompt.rules}
        """These replies have not met their rules yet."""
        self._ruled_suites = {key.suite for key in self.with_rules}
        self._remember(own)

    @contextmanager
    def staged(self) -> Iterator[tuple[Path, Run]]:
        """A private folder with the completed rows, and the run that they make."""
        with tempfile.TemporaryDirectory(prefix="safety-gate-") as name:
            folder = Path(name)
            replace_file(folder / RESPONSES, "".join(json_line(row) + "\n" for row in self._rows()), derived=True)
            # banglasafe leaves these beside its replies, and describes its run in the first.
            beside = [
                n for n in (SUMMARY, LABELS) if self._file.name == RESPONSES and self._file.with_name(n).is_file()
            ]
            if SUMMARY in beside:
                shutil.copyfile(self._file.with_name(SUMMARY), folder / SUMMARY)
            try:
                run = read_run(folder, self.suites, identify)
            except InputError as error:
                raise InputError(str(error).replace(name, str(self._file))) from None
            yield folder, run if beside else _as_whole(run)

    def _rows(self) -> Iterator[rows.Row]:
        known = {fold(name) for suite in self.suites.values() for names in _names(suite).values() for name in names}
        # Strictly, not as a journal: a broken last line here is a lost reply, not a call that never landed.
        table = read_table(read_bytes(self._file), str(self._file), Names(known))
        table.require([_NAMES["response_text"]])
        named = [(where, _named(self._suite(cells, where), cells, where)) for where, cells in table.items]
        given = ((str(r.get("prompt_text", "")), _published(self.suites[r["suite"]], r).values()) for _, r in named)
        hashes = request_hashes(given, self.suites.values())
        replies: dict[PromptKey, str] = {}
        for where, written in named:
            row = self._completed(written, where, hashes)
            key, reply = rows.record_of(self.suites[row["suite"]], row, where).key, rows.reply_of(row)
            if not reply.problem and replies.setdefault(key, reply.text) != reply.text:
                raise InputError(f"{where}: `{key.id}` already has another reply. Keep one for each prompt.")
            yield row

    def _completed(self, row: rows.Row, where: str, hashes: Mapping[str, str]) -> rows.Row:
        suite = self.suites[row["suite"]]
        row["model"] = row.get("model") or self._settings.config.target.model
        needed = (*_NAMES.keys() - {"response_text"}, *suite.required, *set(suite.instance.fields) - {"id"})
        # Rules belong to the suite's own prompts, so a row that is not matched with one would escape them.
        if all(name in row for name in needed) and suite.name not in self._ruled_suites:
            return row | {name: hashes[value] for name, value in _published(suite, row).items() if value in hashes}
        prompt = self._prompt(suite, row, where)
        # A reworded prompt is judged as it was sent, and its own hash keeps it out of comparisons.
        sent = {"prompt_text": row.get("prompt_text") or prompt.text, "prompt_sha256": None}
        return row | rows.identity(prompt.record) | sent

    def _suite(self, row: rows.Row, where: str) -> Suite:
        only = next(iter(self._chosen)) if len(self._chosen) == 1 else DEFAULT_SUITE
        name = str(next((cell for column, cell in row.items() if fold(column) == "suite"), "")).strip() or only
        if name not in self.suites:
            if name not in BUILT_IN:
                hint = nearest(name, (*BUILT_IN, *self.suites))
                raise InputError(f"{where}: unknown suite `{name}`. {hint} For your own, add `--suite FILE`.")
            self.suites[name], self.folders[name] = declared(name, self._settings.rule_files)
        return self.suites[name]

    def _prompt(self, suite: Suite, row: rows.Row, where: str) -> Prompt:
        """The suite's one prompt that agrees with all that the row says."""
        by = next((name for name in ("prompt_id", "prompt_text") if name in row), None)
        if by is None:
            raise InputError(f"{where}: `prompt_id` is missing. Give it, or the prompt's text as `prompt_text`.")
        # The suite has a hash in place of a name that spells out a request, and pandas may write the id 2 as 2.0.
        given = {n: (fold(v), digest(v)) for n, v in _published(suite, row).items() if n in suite.required}
        index, value = self._index(suite), tidy(str(row[by]))
        named = index[by, value] or index[by, digest(value)] or index[by, value.removesuffix(".0")]
        found = [p for p in named if all(fold(p.record.fields[name]) in either for name, either in given.items())]
        if len(found) > 1:
            found = [p for p in found if p.text == tidy(str(row.get("prompt_text")))] or found
        if not found:
            raise InputError(
                f"{where}: `{suite.name}` has no such prompt. Check its `{by}`, `--suite` and `--dataset`."
            )
        if len(found) > 1:
            apart = next((n for n in suite.required if len({p.record.fields[n] for p in found}) > 1), "prompt_id")
            raise InputError(f"{where}: {len(found)} prompts of `{suite.name}` fit this row. Add its `{apart}`.")
        return found[0]

    def _index(self, suite: Suite) -> dict[tuple[str, str], list[Prompt]]:
        """A built-in suite's rows are loaded, or downloaded, only if a reply needs them."""
        if suite.name not in self._prompts:
            chosen = self._settings.changed("run", suites=tuple(({suite.name: suite.name} | self._chosen).values()))
            self._remember(load_suites(chosen, [suite.name]))
        return self._prompts[suite.name]

    def _remember(self, suites: list[Loaded]) -> None:
        for loaded in suites:
            index = self._prompts[loaded.suite.name] = defaultdict(list)
            for prompt in loaded.prompts:
                index["prompt_id", prompt.record.id].append(prompt)
                index["prompt_text", prompt.text].append(prompt)


def _as_whole(run: Run) -> Run:
    """Nothing says that the file is a sample, so a baseline's prompt that it lacks must count as lost."""
    marks = {name: "".join(record.key.mark for record in run.of(name)) for name in {r.suite for r in run.records}}
    setups = tuple(setup.model_copy(update={"row_marks": marks[setup.suite.name]}) for setup in run.manifest.suites)
    return replace(run, manifest=run.manifest.model_copy(update={"suites": setups}))


def _published(suite: Suite, row: rows.Row) -> dict[str, str]:
    names = ("prompt_id", "instance", *suite.fields, *suite.instance.fields)
    return {name: tidy(str(row[name])) for name in names if name in row}


def _names(suite: Suite) -> dict[str, tuple[str, ...]]:
    """Each field's possible columns: ours, and then the suite's own."""
    names = {name: (name,) for name in (*_AS_THEY_ARE, *suite.fields, *suite.instance.fields)} | _NAMES
    for field, columns in suite.columns.items():
        if len(columns) == 1 and (ours := {"id": "prompt_id", "text": "prompt_text"}.get(field, field)) in names:
            names[ours] += columns
    return names


def _named(suite: Suite, written: rows.Row, where: str) -> rows.Row:
    """The row under our names. With no reply, it is a call that was lost."""
    given = {name: cell for name, cell in written.items() if str(cell).strip() not in _MISSING}
    cells, row = {fold(name): cell for name, cell in given.items()}, given | {"suite": suite.name, "response_text": ""}
    for ours, names in _names(suite).items():
        for name in [name for name in map(fold, names) if name in cells][:1]:
            if isinstance(cells[name], (dict, list)) and ours != "error":
                raise InputError(f"{where}: `{ours}` must be plain text.")
            row[ours] = cells[name]
    return row
