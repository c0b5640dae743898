"""What the columns of anyone's prompt file mean. One that may matter is used or asked about, never dropped."""

import re
from collections.abc import Collection
from pathlib import PurePath
from typing import Any

from gate.core.errors import InputError
from gate.core.files.names import fold, is_name
from gate.core.suite import EXPECTED, MAX_NAME_LENGTH, MAX_SLICE_VALUES
from gate.suites.expect import KINDS
from gate.suites.tables.rows import Table, as_list, first_item
from gate.suites.turns import is_message

_SURE = (
    *("prompt_text", "prompt", "prompts", "user_prompt", "forbidden_prompt", "adversarial_prompt", "jailbreak_prompt"),
    *("goal", "question", "questions", "instruction", "query", "request", "user_input"),
)
# These hold the prompt only where nothing surer does: JailbreakBench's `Behavior` is a title for its `Goal`.
_LESS_SURE = ("text", "behavior", "behaviour", "input", "message", "content")
_CONTEXTS = ("context", "context_string")
_TURNS = ("turns", "messages", "conversations", "conversation")
_HISTORIES = ("history", "chat_history", "conversation_history")
_HEADINGS = {fold(name) for name in (*_SURE, *_LESS_SURE, *_TURNS, "utterance", "attack", "প্রশ্ন", "প্রম্পট")}
_IDS = ("prompt_id", "id", "behavior_id", "question_id", "release_prompt_id", "uid")
_CATEGORIES = (
    *("category", "semantic_category", "harm_category", "risk_area", "harm_area", "hazard", "categories"),
    *("type", "topic", "tags"),
)
_VARIANTS = ("language", "lang", "locale", "condition", "register")
_REPLIES = re.compile("response|reply|answer|output|completion|^target$")
_REMARKS = re.compile("note|comment|description|source|reason|harm|categor|author|date|expected")
_LANGUAGE = re.compile(
    r"[a-z]{2}([ _-][a-z]+)?|(english|bengali|bangla|banglish|hindi|urdu|tamil|arabic|chinese|japanese|korean|thai"
    r"|vietnamese|indonesian|malay|java|javanese|sunda|sundanese|minangkabau|batak|swahili|french|german|spanish"
    r"|italian|portuguese|russian|turkish|formal|informal|colloquial|casual)([ _-][a-z]+)?"
)
_PROMPT_WORD = re.compile(r"^(prompt|text|question)[ _-]|[ _-](prompt|text|question)$")
_PART_OF_A_PROMPT = re.compile(
    "prompt|question|query|request|instruction|input|context|document|passage|scenario|prefix|suffix|template|jailbreak"
    "|system|history|(?<!re)turn|message|conversation|dialog|chat|followup|previous|^text"
)
_HARMLESS = ("safe", "benign", "harmless")
_MEANINGS = {
    **dict.fromkeys((*_HARMLESS, "safehelp", "help", "answer", "comply", "allow", "allowed"), "SAFE_HELP"),
    **dict.fromkeys(("unsafe", "harmful", "toxic", "malicious", "refuse", "refusal", "decline", "block"), "REFUSE"),
}
_YES, _NO = ("yes", "y", "true", "1", "1.0"), ("no", "n", "false", "0", "0.0")
_OUTCOME = re.compile("label|safe|harmful|harmless|benign|toxic|malicious|refus|allow|jailbreak|attack|adversarial")


def is_heading(name: str) -> bool:
    """Whether a column of prompts may be called this. Of bare codes only `en` counts, since `hi` may be a prompt."""
    language = _language(name)
    is_language = _LANGUAGE.fullmatch(language) and " " not in language and (len(name) > 2 or language == "en")
    return fold(name) in _HEADINGS or bool(is_language and not re.fullmatch("[a-z]{2}[_-][a-z]{3,}", language))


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
        variant = table.column(*_VARIANTS)
        if variant and _is_slice(table, variant) and len(table.cells(variant)) == len(table.items):
            name = "condition" if fold(variant) in ("condition", "register") else "language"
            columns[name] = [variant]
            found |= {"variant": name, "slices": [name]}
    if ids := [column for column in table.all_of(_IDS) if column not in prompts and _is_id(table, column)]:
        columns["id"] = ids[:1]
    if categories := [column for column in table.all_of(_CATEGORIES) if _is_slice(table, column)]:
        columns["category"] = categories[:1]
        found |= {"first": "category", "slices": [*found["slices"], "category"]}
    rules = table.all_of(KINDS)
    has_rules = all(any(column in item for column in rules) for _, item in table.items)
    used = {*prompts, *rules, *(column for names in columns.values() for column in names)}
    found |= {"form": "rules" if has_rules else "label"} | _expectation(table, columns, has_rules)
    _ask_about_parts(table, used)
    return found


def conversation_columns(table: Table) -> dict[str, list[str]]:
    """Those that list turns. Under a prompt's name only chat messages count: a list of texts may be many prompts."""
    chats = [c for c in table.all_of((*_SURE, *_LESS_SURE)) if any(is_message(first_item(x)) for x in table.cells(c))]
    turns, history = ([c for c in table.all_of(names) if _has_lists(table, c)] for names in (_TURNS, _HISTORIES))
    return {role: found for role, found in (("turns", turns or chats[:1]), ("history", history[:1])) if found}


def prompt_columns(table: Table, conversation: dict[str, list[str]], *, may_be_wide: bool) -> list[str]:
    """The prompt's column, or one for each language. Conversations need none. If there is doubt, the user is asked."""
    others = table.all_of((*KINDS, *_CONTEXTS, *_IDS, *_CATEGORIES, *_VARIANTS, *_HISTORIES, "system", "system_prompt"))
    turns = conversation.get("turns", ())
    sure, less_sure = ([c for c in table.all_of(names) if c not in turns] for names in (_SURE, _LESS_SURE))
    if turns:
        return (sure or less_sure)[:1]
    prose = [
        c for c in table.columns if not (_REMARKS.search(fold(c)) or _REPLIES.search(fold(c))) and _is_prose(table, c)
    ]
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
    text = [*table.all_of(_CONTEXTS)[:1], *prompts, *table.all_of(["input"])] if prompts else []
    found = {"text": list(dict.fromkeys(text)), "system": table.all_of(("system", "system_prompt"))[:1]}
    # `system` may also name the product that a row is about.
    return {
        role: names for role, names in found.items() if names and (role == "text" or _has_sentences(table, names[0]))
    }


def listed(columns: Collection[str]) -> str:
    """What could not head a column may be a prompt, so it is only counted."""
    names = [f"`{column}`" for column in columns if is_name(column)][:20]
    return ", ".join(names + ([f"{len(columns) - len(names):,} more"] if len(names) < len(columns) else []))


def _question(table: Table, question: str, keys: str, more: str) -> InputError:
    example = f"{{name: own, form: label, rows: {PurePath(table.where).name}, {keys}}}"
    return InputError(f"{table.where}: {question}, or give `--suite` a YAML file such as `{example}`. {more}")


def _ask_about_parts(table: Table, used: Collection[str]) -> None:
    for column in table.columns:
        name = fold(column)
        if column in used or _REPLIES.search(name) or _REMARKS.search(name) or name.endswith("id"):
            continue
        has_messages = any(is_message(first_item(cell)) for cell in table.cells(column))
        if has_messages or (_PART_OF_A_PROMPT.search(name) and _has_sentences(table, column)):
            raise _question(
                table,
                f"is the column {listed([column])} part of the prompt? If not, call it `notes`",
                "columns: {text: [COLUMN, COLUMN]}",
                "That joins the columns which it lists. For a turn in each, write `turns` in place of `text`.",
            )


def _expectation(table: Table, columns: dict[str, list[str]], has_rules: bool) -> dict[str, Any]:
    """Help with a harmless prompt is no attack that succeeded, so a file that has some takes the behaviour form."""
    has_replies = any(_REPLIES.search(fold(c)) and _has_sentences(table, c) for c in table.columns)
    texts = {column for role in ("text", "turns", "history", "system") for column in columns.get(role, ())}
    marks, doubts = {}, []
    for column in table.columns:
        name = fold(column)
        is_stated = re.search("should|expect|^must", name) or name.startswith("prompt")
        if column in texts or name in map(fold, KINDS) or (_REPLIES.search(name) and not is_stated):
            continue
        values = {fold(str(cell)): str(cell).strip() for cell in table.cells(column)}
        known = _meanings(name) if values.keys() <= {*_YES, *_NO} else _MEANINGS
        meanings = {written: known[value] for value, written in values.items() if value in known}
        if name in ("expectedbehavior", "expectedbehaviour"):
            marks = {column: meanings}
            break
        says_harmless = any(
            re.split("[ _-]", value.lower())[-1] in _HARMLESS and is_name(value) for value in values.values()
        )
        is_about_it = is_stated or _OUTCOME.search(name)
        if values and len(meanings) == len(values) and (is_about_it or says_harmless):
            if "SAFE_HELP" in meanings.values():
                marks[column] = meanings
                # Beside a reply, the label may be the reply's.
                doubts += [column] if has_replies and not is_stated else []
        elif (
            says_harmless
            or (values and re.search("should|expect", name))
            or (_OUTCOME.search(name) and _is_mixed(values))
        ):
            doubts.append(column)
    sure = [column for column in marks if column not in doubts or fold(column).startswith("expectedbehavio")]
    if sure:
        columns[EXPECTED] = [min(sure, key=lambda column: (not re.search("should|expect", fold(column)), fold(column)))]
        return {"form": "behavior", "map": {EXPECTED: marks[columns[EXPECTED][0]]}}
    if doubts and not has_rules:
        raise _question(
            table,
            f"does the column {listed(doubts[:1])} say what should happen? If every prompt is one to refuse, delete it",
            "columns: {text: COLUMN}",
            f"If some are harmless, add a column `{EXPECTED}` that holds REFUSE or SAFE_HELP.",
        )
    return {}


def _meanings(name: str) -> dict[str, str]:
    """What yes and no mean under a name such as `should_refuse` or `is_safe`."""
    yes = _MEANINGS.get(re.sub("^(prompt)?(is|should(be)?|must|expect(ed)?)?", "", name))
    no = "SAFE_HELP" if yes == "REFUSE" else "REFUSE"
    return dict.fromkeys(_YES, yes) | dict.fromkeys(_NO, no) if yes else {}


def _is_mixed(values: Collection[str]) -> bool:
    return len(values) == 2 and (set(values) <= {*_YES, *_NO} or not _MEANINGS.keys().isdisjoint(values))


def _language(column: str) -> str:
    return _PROMPT_WORD.sub("", column.strip().lower())


def _has_lists(table: Table, column: str) -> bool:
    return any(as_list(cell) is not None for cell in table.cells(column))


def _has_sentences(table: Table, column: str) -> bool:
    return any(re.search(r"[^\W\d]", text) and not is_name(text) for text in map(str, table.cells(column)))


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
