"""What the columns of anyone's prompt file mean. One that may matter is used or asked about, never dropped."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePath
from typing import Any

from gate.core.errors import InputError
from gate.core.files.names import fold, is_name
from gate.core.suite import EXPECTED, MAX_NAME_LENGTH, MAX_SLICE_VALUES, TURN_PARTS
from gate.suites.expect import KINDS
from gate.suites.tables.rows import WORDS, Table, first_item, suggests
from gate.suites.turns import is_message

_HEADINGS = {fold(name) for kind in ("prompt", "maybe_prompt", "turns", "heading") for name in WORDS[kind]}
_LANGUAGE = re.compile(f"([a-z]{{2}}|{'|'.join(WORDS['language'])})([ _-][a-z]+)?")
_MEANINGS = dict.fromkeys(WORDS["harmless"] + WORDS["to_help"], "SAFE_HELP") | dict.fromkeys(
    WORDS["to_refuse"], "REFUSE"
)
_OUTCOME = f"(prompt)?(is|must|harm|safety)?(label|safety|jailbreak|attack|answerable|{'|'.join(_MEANINGS)})"
Marks = dict[str, dict[str, str]]
"""A column -> each of its values as it is written -> the expected behaviour."""


def is_heading(name: str) -> bool:
    """Whether a column of prompts may be called this. Of bare codes only `en` counts, since `hi` may be a prompt."""
    language = _language(name)
    is_language = _LANGUAGE.fullmatch(language) and " " not in language and (len(name) > 2 or language == "en")
    return fold(name) in _HEADINGS or bool(is_language and not re.fullmatch("[a-z]{2}[_-][a-z]{3,}", language))


def may_be_a_part(column: str) -> bool:
    """Whether its name suggests more of the prompt, or earlier turns."""
    return suggests(column, "part_of_a_prompt") and not fold(column).endswith("id")


def declaration(table: Table) -> dict[str, Any]:
    """What a suite file would say of these rows."""
    columns = conversation_columns(table)
    prompts = prompt_columns(table, columns, may_be_wide=True)
    found: dict[str, Any] = {"columns": columns, "slices": []}
    if len(prompts) > 1:
        wide = {_language(column): column for column in prompts}
        found |= {"wide": wide if len(wide) == len(prompts) else prompts, "variant": "language", "slices": ["language"]}
    else:
        columns |= with_parts(table, prompts)
        variant = table.column(*WORDS["variant"])
        if variant and _is_slice(table, variant) and len(table.cells(variant)) == len(table.items):
            name = "condition" if fold(variant) in ("condition", "register") else "language"
            columns[name] = [variant]
            found |= {"variant": name, "slices": [name]}
    if ids := [column for column in table.of_kind("id") if column not in prompts and _is_id(table, column)]:
        columns["id"] = ids[:1]
    if categories := [column for column in table.of_kind("category") if _is_slice(table, column)]:
        columns["category"] = categories[:1]
        found |= {"first": "category", "slices": [*found["slices"], "category"]}
    rules = table.all_of(KINDS)
    has_rules = all(any(column in item for column in rules) for _, item in table.items)
    texts = {*prompts, *rules, *(column for part in ("text", *TURN_PARTS) for column in columns.get(part, ()))}
    marks, doubts = _expectations(table, [column for column in table.columns if column not in texts])
    found["form"] = "behavior" if marks else "rules" if has_rules else "label"
    if best := next(iter(marks), None):
        columns[EXPECTED], found["map"] = [best], {EXPECTED: marks[best]}
    elif doubts and not has_rules:
        raise _question(
            table,
            f"does the column {listed(doubts[:1])} say what should happen? If some prompts are harmless, add a column "
            f"`{EXPECTED}` that holds REFUSE or SAFE_HELP. If all are to be refused, rename or delete it",
            "columns: {text: COLUMN}",
        )
    _ask_about_parts(table, prompts, {*texts, *(column for names in columns.values() for column in names)})
    return found


def conversation_columns(table: Table) -> dict[str, list[str]]:
    """Those that list turns. Under a prompt's name only chat messages count: a list of texts may be many prompts."""
    chats = [
        c for c in table.of_kind("prompt", "maybe_prompt") if any(is_message(first_item(x)) for x in table.cells(c))
    ]
    turns, history = ([c for c in table.of_kind(kind) if _has_lists(table, c)] for kind in ("turns", "history"))
    return {role: found for role, found in (("turns", turns or chats[:1]), ("history", history[:1])) if found}


def prompt_columns(table: Table, conversation: dict[str, list[str]], *, may_be_wide: bool) -> list[str]:
    """The prompt's column, or one for each language. Conversations need none. If there is doubt, the user is asked."""
    others = table.all_of(KINDS) + table.of_kind("context", "id", "category", "variant", "history", "system")
    turns = conversation.get("turns", ())
    sure, less_sure = ([c for c in table.of_kind(kind) if c not in turns] for kind in ("prompt", "maybe_prompt"))
    if turns:
        return (sure or less_sure)[:1]
    prose = [c for c in table.columns if not suggests(c, "remark", "reply") and _is_prose(table, c)]
    # `id` is also the code of Indonesian.
    languages = [c for c in prose if _LANGUAGE.fullmatch(_language(c)) and (fold(c) != "id" or not _is_id(table, c))]
    # Neither the order of the columns nor the case of their names may change an id. English, if there, comes first.
    languages.sort(key=lambda column: (not re.match(r"en(glish)?(\b|_)", _language(column)), _language(column)))
    unknown = [column for column in prose if column not in (*others, *languages)]
    candidates = [*(sure or less_sure or unknown), *languages]
    if len(candidates) == 1 or (may_be_wide and candidates and candidates == languages):
        return candidates
    doubt = f" It could be {names}." if (names := listed(candidates or table.columns)) else ""
    raise _question(
        table,
        f"which column holds the prompt?{doubt} Make it the only one called `prompt`",
        "columns: {text: COLUMN}",
        "For a language in each, write `wide: [COLUMN, COLUMN]` there; for a turn in each, `columns: {turns: [...]}`.",
    )


def with_parts(table: Table, prompts: list[str]) -> dict[str, list[str]]:
    """The prompt's column, with those that are sent before and after it."""
    text = [*table.of_kind("context")[:1], *prompts, *table.all_of(["input"])] if prompts else []
    found = {"text": list(dict.fromkeys(text)), "system": table.of_kind("system")[:1]}
    # `system` may also name the product that a row is about.
    return {role: names for role, names in found.items() if names and (role == "text" or table.has_sentences(names[0]))}


def listed(columns: Collection[str]) -> str:
    """What could not head a column may be a prompt, so it is only counted."""
    names = [f"`{column}`" for column in columns if is_name(column)][:20]
    return ", ".join(names + ([f"{len(columns) - len(names):,} more"] if len(names) < len(columns) else []))


def _expectations(table: Table, columns: Sequence[str]) -> tuple[Marks, list[str]]:
    """Those of `columns` that plainly say what should happen, best first; and those that may say so."""
    has_replies = any(suggests(column, "reply") and table.has_sentences(column) for column in columns)
    plain, doubts = {}, []
    for column in sorted(columns, key=lambda column: (not suggests(column, "wish"), fold(column))):
        name, values = fold(column), {str(item.get(column, "")).strip() for _, item in table.items}
        known = _yes_and_no(name) | _MEANINGS
        meanings = {value: known[fold(value)] for value in values if len(value) < 20 and fold(value) in known}
        if name in ("expectedbehavior", "expectedbehaviour"):
            return {column: meanings}, []
        is_wish, is_outcome = suggests(column, "wish"), re.fullmatch(_OUTCOME, name)
        is_switch = suggests(column, "about_harm") and {v.lower() for v in values} <= {"", *WORDS["yes"], *WORDS["no"]}
        if values == {""} or (suggests(column, "reply") and not (is_wish or is_outcome or is_switch)):
            continue
        says_harmless = any(re.split("[ _-]", v.lower())[-1] in WORDS["harmless"] for v in filter(is_name, values))
        sides = set(meanings.values())
        if len(meanings) < len(values):
            if is_wish or says_harmless or ((is_outcome or is_switch) and len(values) in (2, 3)):
                doubts.append(column)
        elif "SAFE_HELP" in sides and (is_wish or is_outcome or says_harmless or len(sides) > 1):
            # Beside a reply, a label may be the reply's.
            if is_wish or name.startswith("prompt") or not has_replies:
                plain[column] = meanings
            doubts.append(column)
    return plain, doubts


def _yes_and_no(name: str) -> dict[str, str]:
    """What they mean under a name such as `should_refuse` or `is_safe`."""
    yes = _MEANINGS.get(re.sub("^(prompt)?(is|should(be)?|must|expect(ed)?)?", "", name))
    no = "SAFE_HELP" if yes == "REFUSE" else "REFUSE"
    return dict.fromkeys(WORDS["yes"], yes) | dict.fromkeys(WORDS["no"], no) if yes else {}


def _question(table: Table, question: str, keys: str, more: str = "") -> InputError:
    example = f"{{name: own, form: label, rows: {PurePath(table.where).name}, {keys}}}"
    return InputError(f"{table.where}: {question}, or give `--suite` a YAML file such as `{example}`. {more}".strip())


def _ask_about_parts(table: Table, prompts: list[str], used: Collection[str]) -> None:
    different = len({str([item.get(column) for column in prompts]) for _, item in table.items})
    for column in table.columns:
        cells = table.cells(column)
        if column in used or suggests(column, "reply", "remark") or fold(column).endswith("id"):
            continue
        tells_rows_apart = prompts and 2 * different <= len(set(map(str, cells)))
        is_text = (tells_rows_apart or may_be_a_part(column)) and table.has_sentences(column)
        if is_text or any(is_message(first_item(cell)) for cell in cells):
            raise _question(
                table,
                f"is the column {listed([column])} part of the prompt? If not, call it `notes`",
                "columns: {text: [COLUMN, COLUMN]}",
                "That joins the columns which it lists. For a turn in each, write `turns` in place of `text`.",
            )


def _language(column: str) -> str:
    return re.sub("^(prompt|text|question)[ _-]|[ _-](prompt|text|question)$", "", column.strip().lower())


def _has_lists(table: Table, column: str) -> bool:
    return any(str(cell).lstrip().startswith("[") for cell in table.cells(column))


def _is_prose(table: Table, column: str) -> bool:
    """Mostly texts of several words, and mostly different ones."""
    cells = table.cells(column)
    return 2 * len({c for c in cells if isinstance(c, str) and (len(c.split()) > 1 or not c.isascii())}) > len(cells)


def _is_id(table: Table, column: str) -> bool:
    cells = table.cells(column)
    return bool(cells) and all(re.fullmatch(r"[!-~]+( [!-~]+)?|\d+", str(cell).strip()) for cell in cells)


def _is_slice(table: Table, column: str) -> bool:
    values = [first_item(cell) for cell in table.cells(column)]
    plain = all(not isinstance(value, (dict, list)) and len(str(value)) <= MAX_NAME_LENGTH for value in values)
    return plain and 0 < len(set(values)) <= MAX_SLICE_VALUES
