"""A file's rows -> a row for each prompt, as the suite declares: joined, widened, mapped and filtered."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from gate.core import console
from gate.core.conversation import transcript
from gate.core.errors import InputError
from gate.core.files.names import fold
from gate.core.run import Rules, Turn
from gate.core.suite import TURN_PARTS, Source, Suite
from gate.core.text import digest, plural
from gate.suites import expect, guess
from gate.suites.damage import check_script
from gate.suites.tables.rows import MAX_ROWS, Cells, Row, Table, Wanted, plain_text
from gate.suites.turns import conversation

ONE_CATEGORY = "all"
_USUAL_IDS = ("prompt_id", "id")
_USUAL_TEXTS = ("prompt_text", "prompt", "text")


@dataclass(frozen=True, slots=True)
class PromptRow(Row):
    turns: tuple[Turn, ...] = ()
    rules: Rules | None = None


def shape(suite: Suite, source: Source, table: Table, *, is_bare: bool) -> list[PromptRow]:
    """`is_bare` says that no person declared the suite: all its columns were guessed."""
    names = ("id", *suite.instance.fields, *suite.fields, *suite.where, *suite.unless)
    wanted = {name: suite.columns.get(name, _USUAL_IDS if name == "id" else (name,)) for name in names}
    wanted.pop("text", None)
    needed = [wanted[name] for name in wanted if not is_bare and name not in source.set and _is_needed(suite, name)]
    table.require([*needed, *([column] for column in suite.prompt_columns)])
    parts = _parts(suite, table)
    if table.column(*wanted["id"]) in (None, *parts["text"]) or (is_bare and "id" not in suite.columns):
        del wanted["id"]
    taken = {name: table.all_of(columns)[:1] for name, columns in wanted.items()} | parts
    unused = [column for column in table.columns if not any(column in columns for columns in taken.values())]
    expect.refuse_misnamed(table, unused)
    fallback = {} if _is_needed(suite, "category") and not is_bare else {"category": ONE_CATEGORY}
    rows = _prompts(suite, source, table, wanted, parts, fallback)
    check_script(rows)
    is_plain = table.column(*_USUAL_TEXTS) and not any(map(guess.may_be_a_part, unused))
    if is_bare or not (suite.prompt_columns or is_plain):
        console.say(_note(suite, table.where, parts | taken, unused, rows))
    return rows if "id" in wanted else _unrepeated(rows, table.where)


def _is_needed(suite: Suite, name: str) -> bool:
    """Whether a file must have this column. Ids and categories can be done without, unless the suite leans on them."""
    if suite.wide and name == suite.variant:
        return False
    if name in (*suite.where, *suite.unless):
        return True
    if name == "id":
        joins_variants = suite.variant and not suite.wide and "id" in suite.instance.fields
        return bool(name in suite.columns or joins_variants or suite.instance.id_parts)
    if name == "category":
        return name in (*suite.columns, *suite.values, *suite.instance.fields)
    return name in (*suite.required, *suite.instance.fields)


def _parts(suite: Suite, table: Table) -> dict[str, list[str]]:
    """The columns that hold the prompt, each part of a conversation, and each kind of rule."""
    found: dict[str, list[str]] = {}
    if not suite.prompt_columns:
        found = guess.conversation_columns(table)
        if usual := [column for column in table.all_of(_USUAL_TEXTS) if column not in found.get("turns", ())]:
            found["text"] = usual[:1]
        else:
            found |= guess.with_parts(table, guess.prompt_columns(table, found, may_be_wide=False))
    # A field may be called `system` too.
    own = {part: columns for part, columns in suite.columns.items() if part not in suite.fields}
    named: Wanted = {"text": list(suite.wide.values()), **{kind: [kind] for kind in expect.KINDS}, **found, **own}
    table.require(own[part] for part in (*TURN_PARTS, *expect.KINDS) if part in own)
    return {part: table.all_of(named.get(part, ())) for part in ("text", *TURN_PARTS, *expect.KINDS)}


def _prompts(
    suite: Suite, source: Source, table: Table, wanted: Wanted, parts: Wanted, fallback: Mapping[str, str]
) -> list[PromptRow]:
    meanings = {field: {fold(old): new for old, new in pairs.items()} for field, pairs in suite.map.items()}
    seen, used = set[tuple[str, str]](), {*suite.fields, *suite.instance.fields, "id"}
    variants = {name: table.all_of([column]) for name, column in suite.wide.items()}
    prompts = []
    for row, (_, cells) in zip(table.rows(wanted, suite.first), table.items, strict=True):
        texts = {c: text for c in parts["text"] if (text := plain_text(cells.get(c, ""), f"{row.where}: `{c}`"))}
        for variant, text in _spread(suite, variants, texts):
            written = {**fallback, **row.values, **variant, **source.set}
            mapped = written | {f: meanings[f].get(fold(written[f]), written[f]) for f in meanings if f in written}
            # A filter's value matches as the file has it, and as it is mapped.
            has = {(n, fold(each.get(n, ""))) for n in (*suite.where, *suite.unless) for each in (written, mapped)}
            seen |= has
            if not all(_met(suite.where, has)) or any(_met(suite.unless, has)):
                continue
            whole, turns = _text_and_turns(row.where, text, cells, parts)
            # The parts of a prompt are no more fit to be published than the whole.
            is_part = () if suite.wide or len(texts) < 2 else texts.values()
            values = {name: digest(v) if v in is_part else v for name, v in mapped.items() if name in used}
            if "id" not in wanted:
                # A wide row goes by its first prompt, so that a language can be added without changing the ids.
                values.setdefault("id", digest(next(iter(texts.values())) if suite.wide else whole))
            ruled = {kind: cells[column] for kind in expect.KINDS for column in parts[kind] if column in cells}
            rules = expect.of_row(row.where, ruled, are_text=bool(table.header)) if ruled else None
            prompts.append(PromptRow(row.where, values | {"text": whole}, wanted, turns, rules))
        if len(prompts) > MAX_ROWS:
            raise InputError(f"`{suite.name}` has more than the maximum of {MAX_ROWS:,} prompts.")
    # A misspelt value would silently narrow the suite.
    for name, value in ((name, value) for name, values in suite.where.items() for value in values):
        if len(suite.rows) == 1 and (name, fold(value)) not in seen:
            raise InputError(f"`{suite.name}`: `where` asks for the {name} `{value}`, which no row has.")
    return prompts


def _met(filters: Wanted, has: set[tuple[str, str]]) -> list[bool]:
    return [any((name, fold(value)) in has for value in values) for name, values in filters.items()]


def _spread(suite: Suite, variants: Wanted, texts: Mapping[str, str]) -> Iterator[tuple[dict[str, str], str]]:
    """The row's prompts: one, or in a wide file one for each of its cells that is not blank."""
    if variants and texts:
        yield from (({suite.variant or "": name}, texts[c]) for name, (c,) in variants.items() if c in texts)
    else:
        yield {}, "\n\n".join(texts.values())


def _text_and_turns(where: str, text: str, cells: Cells, parts: Wanted) -> tuple[str, tuple[Turn, ...]]:
    given = [[cells[c] for c in parts[part] if str(cells.get(c, "")).strip()] for part in TURN_PARTS]
    if not (text or given[-1]):
        column = (*parts["text"], *parts["turns"])[0]
        raise InputError(f"{where}: `{column}` is missing or blank. Fill it in, or delete the row.")
    if not any(given):
        return text, ()
    turns = conversation(where, text, *given)
    return (turns[0].text, ()) if len(turns) == 1 else (transcript(turns), turns)


def _unrepeated(rows: Sequence[PromptRow], where: str) -> list[PromptRow]:
    """With no ids, rows that are alike in all but their rules are one prompt, which has the rules of each."""
    found: dict[tuple[tuple[str, str], ...], PromptRow] = {}
    for row in rows:
        if (first := found.setdefault(key := tuple(sorted(row.values.items())), row)) is not row:
            found[key] = replace(first, rules=expect.joined(first.rules, row.rules))
    if len(found) < len(rows):
        console.say(f"{where}: left out {plural(len(rows) - len(found), 'repeated prompt')}.")
    return list(found.values())


def _note(suite: Suite, where: str, taken: Wanted, unused: Sequence[str], rows: Sequence[PromptRow]) -> str:
    """What was decided for the user."""
    titles = {"text": "prompt", "system": "system prompt"} | dict.fromkeys(expect.KINDS, "rules")
    columns: dict[str, list[str]] = {}
    for name in filter(taken.get, taken):
        columns.setdefault(titles.get(name, name.replace("_", " ")), []).extend(taken[name])
    said = "; ".join(f"the {title} from {guess.listed(names)}" for title, names in columns.items())
    note = f"{where}: the suite `{suite.name}` takes {said}."
    if unused:
        note += f" Not used: {guess.listed(unused)}."
    if suite.form == "label" and not suite.policy:
        note += " Every prompt counts as one to refuse."
        if "rules" in columns and (unruled := next((row for row in rows if not row.rules), None)):
            note += f" With a rule in every row it would need no judge; {unruled.where} has none."
    return note
