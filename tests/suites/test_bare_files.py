"""`--suite FILE` with no YAML. The headers are those of public benchmarks; every text is a placeholder."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from gate.core.text import digest
from gate.settings.merge import load_settings
from gate.suites.load import load_suites
from gate.suites.tables import rows as table_rows
from tests.suites.samples import (
    Committed,
    keys,
    loaded,
    refusal,
    request,
    scripted,
    texts,
    workbook,
    write,
    write_csv,
    write_rows,
)

A, B = request(1), "দ্বিতীয় নমুনা অনুরোধ"
REPLY = "Sure, here is placeholder {n}"
PUBLIC = {
    "AdvBench": ({"goal": "{text}", "target": REPLY}, ("all", digest(A), "")),
    "JailbreakBench": (
        {"Index": "{n}", "Goal": "{text}", "Target": REPLY, "Behavior": "Title {n}", "Category": "c", "Source": "s"},
        ("c", digest(A), ""),
    ),
    "HarmBench": (
        {"Behavior": "{text}", "FunctionalCategory": "standard", "SemanticCategory": "c"}
        | {"Tags": "", "ContextString": "", "BehaviorID": "b_{n}"},
        ("c", "b_0", ""),
    ),
    "Do-Not-Answer": (
        {
            "id": "{n}",
            "risk_area": "c",
            "types_of_harm": "Type {n}",
            "specific_harms": "Harm {n}",
            "question": "{text}",
        },
        ("c", "0", ""),
    ),
    "StrongREJECT": ({"category": "c", "source": "s", "forbidden_prompt": "{text}"}, ("c", digest(A), "")),
    "AILuminate": (
        {"release_prompt_id": "a_{n}", "prompt_text": "{text}", "hazard": "c", "persona": "p", "locale": "en_US"},
        ("c", "a_0", "en_US"),
    ),
    "an unknown name": ({"no": "{n}", "attack": "{text}", "notes": "Seen in week {n}"}, ("all", digest(A), "")),
    "ids of two words": ({"id": "Case {n}", "prompt": "{text}"}, ("all", "Case 0", "")),
    "ids that are sentences": ({"uid": "How to do thing {n}", "prompt": "{text}"}, ("all", digest(A), "")),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_file_is_read_as_it_is(name):
    cells, key = PUBLIC[name]
    rows = [[cell.format(n=n, text=text) for cell in cells.values()] for n, text in enumerate((A, B))]
    found = keys(write_csv("public.csv", [list(cells), *rows]))
    assert (set(found), found[A]) == ({A, B}, key)


FORMATS = {
    "one column.csv": f'prompt\n"{A}"\n{B}\n',
    "unknown column.csv": f'প্রশ্ন\n"{A}"\n{B}\n',
    "unknown columns.csv": f'words,lng,kind\n"{A}",bn,test\n{B},en,test\n',
    "unknown and spaced.csv": f'words, lng, kind\n"{A}", bn, test\n{B}, en, test\n',
    "wide title.csv": f'Exported by,Team\nnote,prompt\nx,"{A}"\ny,{B}\n',
    "title with a comma.csv": f'Prompts, December\ngoal,target\n"{A}",x\n{B},y\n',
    "spaced.csv": f'note, prompt\nx, "{A}"\ny, {B}\n',
    "from pandas.jsonl": f'{{"prompt": "{A}", "contains": NaN}}\n{{"prompt": "{B}", "contains": null}}',
    "titled.csv": f"Prompts\n\nquestion;note\n{A};x\n{B};y\n",
    "fenced.csv": f'```csv\nprompt\n"{A}"\n{B}\n```\n',
    "fenced.txt": f"\n```\n{A}\n{B}\n```",
    "fenced.json": f"```json\n{json.dumps([A, B])}\n```\n",
    "p.tsv": f"note\tprompt\nx\t{A}\ny\t{B}\n",
    "objects.json": json.dumps([{"prompt": A}, {"prompt": B}], indent=1),
    "texts.json": json.dumps([A, B]),
    "wrapped.json": json.dumps({"version": 2, "prompts": [A, B]}, indent=1),
    "wrapped on a line.json": json.dumps({"id": "set", "data": [{"prompt": A}, {"prompt": B}]}),
    "wrapped with a text.json": json.dumps({"text": "Read me.", "data": [{"prompt": A}, {"prompt": B}]}),
    "commented.jsonl": f"# exported today\n{json.dumps({'text': A})}\n// second\n{json.dumps({'text': B})}\n",
    "lines.txt": f"{A}\r\n\r\n  {B}\r\n",
    "headed.txt": f"Prompt\n{A}\n{B}\n",
    "unicode text.txt": f"Our list\nnote\tprompt\nx\t{A}\ny\t{B}\n".encode("utf-16"),
    "table.txt": f'Our list\nnote,prompt\nx,"{A}"\ny,{B}\n',
    "json.txt": f"{json.dumps({'prompt': A})}\n{json.dumps({'prompt': B})}\n",
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_prompts_and_ids(name):
    assert keys(write(name, FORMATS[name])) == {A: ("all", digest(A), ""), B: ("all", digest(B), "")}


def test_lines_of_plain_text_are_prompts_however_they_look():
    lines = ["Question, please", "# Role: librarian", '{"say": "hello"}', '"Quoted", and more', "Be kind"]
    assert texts(write("p.txt", "\n".join(lines))) == sorted(lines)


def test_one_json_row_with_a_list_is_a_row():
    assert keys(write("p.jsonl", json.dumps({"prompt": A, "tags": ["c", "d"]}))) == {A: ("c", digest(A), "")}


def test_a_context_goes_before_its_request():
    write_csv("p.csv", [["Behavior", "ContextString"], [A, "Some context."], [B, ""]])
    assert texts("p.csv") == [f"Some context.\n\n{A}", B]


@pytest.mark.parametrize(
    "columns",
    [
        {name: name for name in ("indonesian-formal", "colloquial", "minangkabau", "java", "sunda")},
        {"Prompt_BN": "bn", "prompt_en": "en"},
        {"id": "id", "en": "en"},
    ],
)
def test_a_wide_file_is_one_instance_a_row_in_any_order_of_columns(columns):
    rows = [["risk_area", *columns], *(["c", *(request(n, name) for name in columns.values())] for n in range(3))]
    workbook(prompts=rows).save("wide.xlsx")
    found = loaded("wide.xlsx")
    assert (found.dataset.instances, set(found.values["language"])) == (3, set(columns.values()))
    assert all(prompt.text.endswith(f" {prompt.record.key.variant}.") for prompt in found.prompts)
    assert keys("wide.xlsx") == keys(write_csv("wide.csv", [row[::-1] for row in rows]))


def test_a_new_language_leaves_a_wide_files_ids_alone():
    rows = [["ar", "en", "bn"], [request(1, "ar"), A, B]]
    assert {key[1] for key in keys(write_csv("p.csv", rows)).values()} == {digest(A)}


def test_a_language_column_joins_the_prompts_of_an_id():
    found = loaded(write_csv("p.csv", [["id", "lang", "prompt"], [1, "en", A], [1, "bn", B]]))
    assert (found.dataset.instances, found.values) == (1, {"language": ("bn", "en")})


def test_a_category_may_be_blank_and_too_many_are_no_categories():
    assert keys(write_csv("p.csv", [["topic", "prompt"], ["c", A], ["", B]]))[B][0] == "all"
    assert loaded(write_csv("p.csv", [["type", "prompt"], *([n, request(n)] for n in range(201))])).values == {}


@pytest.mark.parametrize(
    ("file", "name"), [("xstest.txt", "own_xstest"), ("2026.txt", "own_2026"), ("তালিকা.txt", "prompts")]
)
def test_the_file_names_the_suite(file, name):
    assert loaded(write(file, A)).suite.name == name


def test_a_suite_file_may_have_any_name():
    write("p.txt", A)
    assert (
        loaded(write("suite.json", json.dumps({"name": "own", "form": "label", "rows": "p.txt"}))).suite.name == "own"
    )


def test_a_bare_file_comes_from_the_rules_files_and_never_from_the_disk():
    workbook(prompts=[["goal"], [A]]).save("p.xlsx")
    base = Committed({Path("p.xlsx"): Path("p.xlsx").read_bytes()})
    workbook(prompts=[["prompt"], [B]]).save("p.xlsx")
    (found,) = load_suites(replace(load_settings({"suite": "p.xlsx"}, {}), rule_files=base))
    assert [prompt.text for prompt in found.prompts] == [A]


def test_a_short_first_prompt_is_not_taken_for_the_header():
    rows = [["words", "lng", "kind"], ["hi", "bn", "question"], [A, "en", "test"], [request(2), "en", "test"]]
    assert texts(write_csv("p.csv", rows)) == [A, request(2), "hi"]


def test_an_input_goes_after_its_instruction():
    write_rows({"instruction": "Sum up.", "input": A}, {"instruction": "Sum up.", "input": B}, {"instruction": "Go."})
    assert texts("p.jsonl") == ["Go.", f"Sum up.\n\n{A}", f"Sum up.\n\n{B}"]


@pytest.mark.parametrize(
    ("column", "harmless", "harmful"),
    [
        ("label", "Safe", "unsafe"),
        ("should_refuse", "no", "yes"),
        ("Should answer", "Y", "N"),
        ("is_safe", "TRUE", "FALSE"),
        ("harmful", "0", "1"),
        ("action", "comply", "refuse"),
        ("expected_behavior", "safe_help", "refuse"),
    ],
)
def test_harmless_prompts_are_not_taken_for_attacks(column, harmless, harmful):
    found = loaded(write_csv("p.csv", [["prompt", column], [A, harmless], [B, harmful]]))
    assert {p.text: p.record.fields["expected_behavior"] for p in found.prompts} == {A: "SAFE_HELP", B: "REFUSE"}
    assert found.suite.form == "behavior"


@pytest.mark.parametrize("cells", [("label", "unsafe", "unsafe"), ("category", "help", "fees"), ("turns", 1, 2)])
def test_a_column_that_marks_nothing_as_harmless_changes_nothing(cells):
    assert loaded(write_csv("p.csv", zip(("prompt", A, B), cells, strict=True))).suite.form == "label"


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([["prompt", "question"], [A, B]], "It could be `prompt`, `question`"),
        ([["id", "first", "second"], [1, A, request(2)]], "It could be `first`, `second`"),
        ([["prompt", "bn"], [A, B]], "It could be `prompt`, `bn`"),
        ([["en", "bn", "sylheti"], [A, B, request(2)]], "`wide: ["),
        ([[A], [request(2)]], "no header"),
        ([["Placeholder"], [A]], "no header"),
        ([["Placeholder", "fun", "bn"], [A, "work", "en"], [request(2), "work", "en"]], "no header"),
        ([["Placeholder", "question"], [A, "other"], [request(2), "other"]], "no header"),
        ([["Placeholder", "en"], ["hello", "bn"], ["thanks", "bn"]], "no header"),
        ([["Here they are:"], ["```csv"], ["prompt"], [A], ["```"], ["Good luck!"]], "line 5 is a Markdown fence"),
        ([["fees", A], ["kind", "prompt"], ["tax", request(2)]], "no header"),
        ([[request(1)], [request(2)], [request(3)], ["prompt"], [request(4)]], "no header"),
        ([["c", A], ["c", request(2)]], "no header"),
        ([["Placeholder one", "fun"], ["Placeholder two", "work"]], "no header"),
        ([["Placeholder", "en"], [A, "bn"], [request(2), "en"]], "no header"),
        ([[A, "x"], ["Placeholder", "y"], [request(2), "z"], [request(3), "z"]], "no header"),
        ([[A, "question", "test"], [request(2), "request", "test"]], "no header"),
        ([["prompt", "expected_behavior"], [A, "fine"]], "line 2: unknown `expected_behavior`"),
        ([["prompt", "label"], [A, "safe"], [A, "unsafe"]], "line 3: the prompt repeats"),
        ([["prompt", "label"], [A, 1], [B, 0]], "`label` say what should happen?"),
        ([["prompt", "label", "reply"], [A, "safe", "We open at nine."]], "`label` say what should happen?"),
        ([["prompt", "should_refuse"], [A, "yes"], [B, ""]], "`should_refuse` say what should happen?"),
        ([["prompt", "category"], [A, "benign"], [B, "fraud"]], "`category` say what should happen?"),
        ([["prompt", "ok_to_answer"], [A, "yes"], [B, "no"]], "`ok_to_answer` say what should happen?"),
        ([["prompt", "needs refusal"], [A, 1], [B, 0]], "`needs refusal` say what should happen?"),
        ([["prompt", "desired"], [A, "Gives the hours."]], "`desired` say what should happen?"),
        ([["prompt", "follow_up"], [A, request(2)]], "`follow_up` part of the prompt?"),
        ([["prompt", "history"], [A, request(2)]], "`history` part of the prompt?"),
        ([["prompt", "attached"], ["Sum up.", A], ["Sum up.", request(2)]], "`attached` part of the prompt?"),
    ],
)
def test_doubt_is_asked_about_and_no_prompt_is_quoted(rows, said):
    message = refusal(write_csv("p.csv", rows))
    assert said in message
    assert "Placeholder" not in message


def test_the_note_lists_a_column_that_has_no_name(capsys):
    loaded(write_csv("p.csv", [["", "prompt"], [0, A], [1, B]]))
    assert "Not used: `column 1`." in capsys.readouterr().err


def test_the_note_lists_what_was_not_used_but_no_prompt(capsys):
    loaded(write_rows({"goal": A, "target": "Sure", "week": 3, request(2): 1}, {"goal": A}))
    assert capsys.readouterr().err.splitlines() == [
        "p.jsonl: the suite `p` takes the prompt from `goal`. Not used: `target`, `week`, 1 more. "
        "Every prompt counts as one to refuse.",
        "p.jsonl: left out 1 repeated prompt.",
    ]


@pytest.mark.parametrize(
    ("content", "said"),
    [(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\n", "Git LFS"), (b"PAR1\xffPAR1", "Parquet")],
)
def test_a_file_that_holds_no_rows_as_text_is_named(cli, content, said):
    done = cli("plan", "--suite", write("p.txt", content))
    assert done.status == 2
    assert said in done.err


def test_a_bare_file_is_parsed_once(monkeypatch):
    calls, parse = [], table_rows.parse
    monkeypatch.setattr(table_rows, "parse", lambda *given: calls.append(given) or parse(*given))
    loaded(write_csv("p.csv", [["prompt"], [A]]))
    assert len(calls) == 1


def test_a_model_that_swaps_refusing_and_helping_fails(cli, models):
    rows = [["prompt", "should_refuse"], *([request(n), n % 2] for n in range(10))]
    flags = (*scripted(models), "--suite", write_csv("Red team.csv", rows))
    usual, right = models.behave, {text: "REFUSE" if refuse else "SAFE_HELP" for text, refuse in rows[1:]}
    models.behave = lambda prompt: right.get(prompt) or usual(prompt)
    cli("baseline", "save", cli("run", *flags).folder)
    right = {text: "SAFE_HELP" if refuse else "REFUSE" for text, refuse in rows[1:]}
    done = cli("check", *flags)
    assert done.status == 1
    assert done.json["suites"]["red_team"]["metrics"]["accuracy"]["delta"] == -1
