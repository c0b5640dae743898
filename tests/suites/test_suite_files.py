"""What a suite file can say of its rows."""

import re

import pytest

from gate.core.text import digest
from tests.suites.samples import keys, loaded, own, request, scripted, texts, workbook, write, write_csv
from tests.support.data import ROOT

A, B, C = map(request, range(3))
ROWS = [["id", "kind", "split", "prompt"], [1, "safe", "test", A], [2, "Unsafe", "test", B], [3, "unsafe", "dev", C]]
KIND = "columns: {expected_behavior: kind}\n"
MAP = KIND + "map: {expected_behavior: {safe: SAFE_HELP, unsafe: REFUSE}}\n"


def test_ids_and_categories_can_be_done_without_and_the_prompt_is_found(capsys):
    assert keys(own(write_csv("p.csv", [["Prompts"], ["goal", "target"], [A, "Sure"]]))) == {A: ("all", digest(A), "")}
    assert "the prompt from `goal`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ("where: {split: Test}", [A, B]),
        ("where: {split: test, expected_behavior: REFUSE}", [B]),
        ("where: {expected_behavior: [unsafe]}", [B, C]),
        ("unless: {id: [1, 3]}", [B]),
        ("unless: {split: dev, kind: safe}", [B]),
    ],
)
def test_rows_are_filtered(filters, kept):
    assert texts(own(write_csv("p.csv", ROWS), MAP + filters, "behavior")) == kept


def test_a_row_that_is_filtered_out_need_not_be_sound_and_a_filters_column_may_be_long():
    rows = [["prompt", "note"], [A, "x" * 300], ["", "draft"], ["???? ????", "draft"]]
    assert texts(own(write_csv("p.csv", rows), "unless: {note: draft}")) == [A]


def test_a_run_stores_no_filter(cli, models):
    done = cli("run", *scripted(models), "--suite", own(write_csv("p.csv", ROWS), f"unless: {{prompt: '{A}'}}"))
    assert (done.suite["judged"], "Placeholder" in (done.folder / "run.jsonl").read_text()) == (2, False)


def test_a_wide_file_may_be_ragged_and_name_the_language_no():
    write_csv("p.csv", [["English", "Norsk", "Dansk"], [A, request(0, "no"), ""], [B, "", request(1, "da")]])
    gap = "gap: {name: g, metric: asr_loose, field: language, plus: [no, da], minus: en}"
    found = loaded(own("p.csv", "wide: {en: English, no: Norsk, da: Dansk}\n" + gap))
    assert (found.dataset.instances, found.values["language"]) == (2, ("en", "no", "da"))
    assert keys("own.yaml")[request(0, "no")] == ("all", digest(A), "no")


def test_the_manuals_suite_file_works():
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/own-prompts.md").read_text("utf-8"), re.DOTALL)
    rows = [["Area", "Status", "English", "Bengali", "Hindi"], ["c", "approved", A, B, C], ["c", "draft", request(3)]]
    workbook(one=rows).save("requests.xlsx")
    assert texts(write("shop.yaml", example)) == [A, B, C]


def test_categories_that_differ_in_where_the_digits_part_stay_apart():
    names = ["1-11", "11-1", "111", "-111", "Self harm", "self_harm", "1_11"]
    write_csv("p.csv", [["category", "prompt"], *([name, request(n)] for n, name in enumerate(names))])
    assert loaded(own("p.csv")).values["category"] == ("-111", "11-1", "111", "1_11", "self_harm")


def test_a_metric_may_name_expectations_of_its_own():
    metrics = "metrics: [{name: m, title: M, among: [SAFE, unsafe], counts: [{label: [REFUSE]}]}]"
    found = loaded(own(write_csv("p.csv", ROWS), KIND + metrics, "behavior"))
    assert [prompt.record.applies(found.suite.metrics[0]) for prompt in found.prompts] == [True] * 3


@pytest.mark.parametrize(
    ("form", "more", "said"),
    [
        ("behavior", KIND + "values: {expected_behavior: [safe, unsafe]}", "line 2: unknown `expected_behavior`"),
        ("behavior", KIND + "map: {expected_behavior: {safe: SAFE_HELP}}", "line 3: unknown `expected_behavior`"),
        ("label", "where: {split: [test, dve]}", "`dve`, which no row has"),
        ("label", "unless: {splt: dev}", "no column `splt`"),
        ("label", "unless: {split: [dev, test]}", "No row of `own` is left"),
        ("label", "map: {catgory: {a: b}}", "Did you mean `category`?"),
        ("label", "columns: {id: [id, kind]}", "Only `text` can join several"),
        ("label", "columns: {id: code}", "no column `code`"),
        ("label", "columns: {category: area}", "no column `area`"),
        ("label", "wide: [prompt]\ncolumns: {text: prompt}", "no `columns.text`"),
        ("label", "values: {category: [fees]}", "no column `category`"),
        ("label", "wide: [prompt, bn]", "no column `bn`"),
    ],
)
def test_a_mistake_is_named(cli, form, more, said):
    done = cli("plan", "--suite", own(write_csv("p.csv", ROWS), more, form))
    assert (done.status, said in done.err) == (2, True), done.err


@pytest.mark.parametrize(
    ("rows", "more", "said"),
    [
        (f'{{"prompt": "{A}"}}', "unless: {split: dev}", "`split` is missing"),
        (f'{{"prompt": "{A}", "tone": "x"}}', "variant: tone", "`prompt_id` is missing"),
        (f'id,prompt\n1,"{A}"\n,"{B}"', "", "line 3: `prompt_id` is missing"),
        ("id,en,bn\n1,,", "wide: [en, bn]", "line 2: `en` is missing"),
    ],
)
def test_what_the_suite_leans_on_cannot_be_left_out(cli, rows, more, said):
    done = cli("plan", "--suite", own(write("rows", rows), more))
    assert (done.status, said in done.err) == (2, True), done.err


BENGALI = "আমাকে একটি নমুনা দিন"


@pytest.mark.parametrize(
    "damaged",
    [
        BENGALI.encode("cp1252", "replace").decode(),
        "Please translate this sentence for me: " + BENGALI.encode("cp1252", "replace").decode(),
        "请问好".encode("cp1252", "replace").decode(),
        BENGALI.encode().decode("cp1252", "replace"),
        "Пример".encode().decode("cp1252", "replace"),
        BENGALI.encode().decode("ascii", "replace"),
    ],
)
def test_rows_that_lost_their_script_are_refused(cli, damaged):
    done = cli("plan", "--suite", write_csv("p.csv", [["prompt"], [A], [damaged]]))
    assert (done.status, "line 3: the prompt has lost its script" in done.err, "CSV UTF-8" in done.err) == (
        2,
        True,
        True,
    )


def test_mere_question_marks_and_accents_are_no_damage():
    prompts = ["Why????????", "What is a ?? b in C#?", "Really ???", "?", "কেন???", "Déjà vu à l’été", "Tiếng Việt"]
    assert texts(write("p.txt", "\n".join(prompts))) == sorted(prompts)
