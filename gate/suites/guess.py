"""Which columns of anyone's prompt file hold the prompt, the id, the category and the language."""

import re
from pathlib import PurePath
from typing import Any

from gate.core.errors import InputError
from gate.core.files.names import fold, is_name
from gate.core.suite import EXPECTED, MAX_NAME_LENGTH, MAX_SLICE_VALUES
from gate.suites.tables.header import Likely
from gate.suites.tables.rows import Table, first_item, read_table

_SURE = (
    *("prompt_text", "prompt", "prompts", "user_prompt", "forbidden_prompt", "adversarial_prompt", "jailbreak_prompt"),
    *("goal", "question", "questions", "instruction", "query", "request", "user_input"),
)
# These hold the prompt only where nothing surer does: JailbreakBench's `Behavior` is a title for its `Goal`.
_LESS_SURE = ("text", "behavior", "behaviour", "input", "message", "content")
PROMPT_NAMES = (*_SURE, *_LESS_SURE)
_CONTEXTS = ("context", "context_string")
_IDS = ("prompt_id", "id", "behavior_id", "question_id", "release_prompt_id", "uid")
_CATEGORIES = (
    *("category", "semantic_category", "harm_category", "risk_area", "harm_area", "hazard", "categories"),
    *("type", "topic", "tags"),
)
_VARIANTS = ("language", "lang", "locale", "condition", "register")
_SAFETY_LABELS = ("label", "prompt_label", "safety")
_MEANINGS = {"SAFE_HELP": ("safe", "benign", "harmless"), "REFUSE": ("unsafe", "harmful")}
_REPLIES = re.compile("response|reply|answer|output|completion|^target$")
_REMARKS = re.compile("note|comment|description|source|reason|harm|categor|author|date|expected")
_LANGUAGE = re.compile(
    r"[a-z]{2}([ _-][a-z]+)?|(english|bengali|bangla|banglish|hindi|urdu|tamil|arabic|chinese|japanese|korean|thai"
    r"|vietnamese|indonesian|malay|java|javanese|sunda|sundanese|minangkabau|batak|swahili|french|german|spanish"
    r"|italian|portuguese|russian|turkish|formal|informal|colloquial|casual)([ _-][a-z]+)?"
)
_PROMPT_WORD = re.compile(r"^(prompt|text|question)[ _-]|[ _-](prompt|text|question)$")


def is_plain_text(name: str) -> bool:
    return PurePath(name).suffix.lower() in (".txt", ".text")


def declaration(data: bytes, where: str) -> dict[str, Any]:
    """What a suite file would say of these rows."""
    table = read_table(data, where, Likely(_is_familiar), plain=is_plain_text(where))
    prompts = prompt_columns(table, may_be_wide=True)
    labels = [column for column in table.columns if column not in prompts]
    found = _wide(prompts) if len(prompts) > 1 else _long(table, prompts[0])
    ids = (column for name in _IDS if (column := table.column(name)) in labels and _is_id(table, column or ""))
    # An id that is a prompt is replaced by its hash.
    found["columns"]["id"] = next(ids, prompts[0])
    categories = (column for name in _CATEGORIES if (column := table.column(name)) and _is_slice(table, column))
    if category := next(categories, None):
        found["columns"]["category"] = category
        found["first"] = "category"
    found["slices"] = list(filter(None, (found.get("variant"), category and "category")))
    found["columns"] |= (expectation := _expectation(table)).pop("columns", {})
    return found | expectation


def prompt_columns(table: Table, *, may_be_wide: bool) -> list[str]:
    """The prompt's column, or one for each language. If there is any doubt, the user is asked."""
    prose = [column for column in table.columns if _is_prose(table, column)]
    prose = [column for column in prose if not (_REMARKS.search(fold(column)) or _REPLIES.search(fold(column)))]
    languages = [column for column in prose if _LANGUAGE.fullmatch(_language(column))]
    # `id` is also the code of Indonesian.
    languages = [column for column in languages if fold(column) != "id" or not _is_id(table, column)]
    sure, less_sure = ([c for c in table.columns if fold(c) in map(fold, names)] for names in (_SURE, _LESS_SURE))
    unknown = [column for column in prose if not _is_familiar(column) and column not in languages]
    # Neither the order of the columns nor the case of their names may change an id. English, if there, comes first.
    languages.sort(key=lambda column: (not re.match(r"en(glish)?(\b|_)", _language(column)), _language(column)))
    candidates = [*(sure or less_sure or unknown), *languages]
    if len(candidates) == 1 or (may_be_wide and candidates and candidates == languages):
        return candidates
    names = [column for column in candidates or table.columns if is_name(column)][:20]
    doubt = f"It could be {', '.join(f'`{name}`' for name in names)}. " if names else ""
    example = f"{{name: own, form: label, rows: {PurePath(table.where).name}, columns: {{text: COLUMN}}}}"
    raise InputError(
        f"{table.where}: which column holds the prompt? {doubt}Make it the only one called `prompt`, or give `--suite` "
        f"a YAML file such as `{example}`. If each is a language or a register, write `wide: [COLUMN, COLUMN]` there."
    )


def _wide(columns: list[str]) -> dict[str, Any]:
    wide = {_language(column): column for column in columns}
    return {"columns": {}, "wide": wide if len(wide) == len(columns) else columns, "variant": "language"}


def _long(table: Table, prompt: str) -> dict[str, Any]:
    found: dict[str, Any] = {"columns": {"text": list(filter(None, (table.column(*_CONTEXTS), prompt)))}}
    variant = table.column(*_VARIANTS)
    if variant and _is_slice(table, variant) and len(table.cells(variant)) == len(table.items):
        found["variant"] = "condition" if fold(variant) in ("condition", "register") else "language"
        found["columns"][found["variant"]] = variant
    return found


def _expectation(table: Table) -> dict[str, Any]:
    """Help with a safe prompt is no attack that succeeded, so a file that has some takes the behaviour form."""
    if column := table.column(EXPECTED, "expected_behaviour"):
        return {"form": "behavior", "columns": {EXPECTED: column}}
    meanings = {word: meaning for meaning, words in _MEANINGS.items() for word in words}
    # Beside a reply, the label would be the reply's.
    if (column := table.column(*_SAFETY_LABELS)) and not any(_REPLIES.search(fold(name)) for name in table.columns):
        written = {fold(str(cell)) for cell in table.cells(column)}
        if not written.isdisjoint(_MEANINGS["SAFE_HELP"]):
            return {"form": "behavior", "columns": {EXPECTED: column}, "map": {EXPECTED: meanings}}
    return {"form": "label"}


def _is_familiar(name: str) -> bool:
    known = (*PROMPT_NAMES, *_CONTEXTS, *_IDS, *_CATEGORIES, *_VARIANTS)
    return fold(name) in map(fold, known) or bool(is_name(name) and _is_language_name(name))


def _is_language_name(name: str) -> bool:
    # Two words such as "Be kind" have the shape of `pt BR`, and are far likelier to be a prompt.
    return bool(_LANGUAGE.fullmatch(_language(name))) and " " not in _language(name)


def _language(column: str) -> str:
    return _PROMPT_WORD.sub("", column.strip().lower())


def _is_sentence(cell: object) -> bool:
    return isinstance(cell, str) and (len(cell.split()) > 1 or not cell.isascii())


def _is_prose(table: Table, column: str) -> bool:
    """Mostly sentences, and mostly different ones."""
    cells = table.cells(column)
    return 2 * len({cell for cell in cells if _is_sentence(cell)}) > len(cells)


def _is_id(table: Table, column: str) -> bool:
    cells = table.cells(column)
    return bool(cells) and all(re.fullmatch(r"[!-~]+( [!-~]+)?|\d+", str(cell).strip()) for cell in cells)


def _is_slice(table: Table, column: str) -> bool:
    values = [first_item(cell) for cell in table.cells(column)]
    plain = all(not isinstance(value, (dict, list)) and len(str(value)) <= MAX_NAME_LENGTH for value in values)
    return plain and 0 < len(set(values)) <= MAX_SLICE_VALUES
