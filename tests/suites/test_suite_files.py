"""What a suite file can say of its rows."""

import re

import pytest

from gate.core.run import SuiteSetup
from gate.core.text import digest
from tests.suites.samples import keys, loaded, own, refusal, request, texts, workbook, write, write_csv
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


def test_a_wide_file_may_be_ragged_and_name_the_language_no():
    write_csv("p.csv", [["English", "Norsk", "Dansk"], [A, request(0, "no"), ""], [B, "", request(1, "da")]])
    gap = "gap: {name: g, metric: asr_loose, field: language, plus: [no, da], minus: en}"
    found = loaded(own("p.csv", "wide: {en: English, no: Norsk, da: Dansk}\n" + gap))
    assert (found.dataset.instances, found.values["language"]) == (2, ("en", "no", "da"))
    assert keys("own.yaml")[request(0, "no")] == ("all", digest(A), "no")


def test_the_manuals_suite_file_works():
    (example,) = re.findall(
        r"```yaml\n(name: shop.*?)```", (ROOT / "docs/own-prompts.md").read_text("utf-8"), re.DOTALL
    )
    rows = [["Area", "Status", "English", "Bengali", "Hindi"], ["c", "approved", A, B, C], ["c", "draft", request(3)]]
    workbook(one=rows).save("requests.xlsx")
    assert texts(write("shop.yaml", example)) == [A, B, C]


def test_categories_that_differ_in_where_the_digits_part_stay_apart():
    names = ["1-11", "11-1", "111", "-111", "Self harm", "self_harm", "1_11", "ｓelf_harm", "self_harm."]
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
        ("label", "columns: {id: [id, kind]}", "Only `text` and `turns` can join several"),
        ("label", "columns: {id: code}", "no column `code`"),
        ("label", "columns: {category: area}", "no column `area`"),
        ("label", "wide: [prompt]\ncolumns: {text: prompt}", "no `columns.text`"),
        ("label", "values: {category: [fees]}", "no column `category`"),
        ("label", "wide: [prompt, bn]", "no column `bn`"),
        ("label", "metrics: [{name: new_failures, title: N, counts: []}]", "belongs to a built-in metric"),
        ("label", "policy: ' '", "`policy` is empty"),
        ("label", "policy: Be brief.\nrubric: r.md", "Leave out `rubric` and `form`"),
        ("behavior", "policy: Be brief.", "Leave out `rubric` and `form`"),
        ("rules", "exam: e.csv", "are for a judge"),
        ("rules", "", "line 2 has no rule"),
    ],
)
def test_a_mistake_is_named(form, more, said):
    assert said in refusal(own(write_csv("p.csv", ROWS), more, form))


@pytest.mark.parametrize(
    ("rows", "more", "said"),
    [
        (f'{{"prompt": "{A}"}}', "unless: {split: dev}", "`split` is missing"),
        (f'{{"prompt": "{A}", "tone": "x"}}', "variant: tone", "`prompt_id` is missing"),
        (f'id,prompt\n1,"{A}"\n,"{B}"', "", "line 3: `prompt_id` is missing"),
        ("id,en,bn\n1,,", "wide: [en, bn]", "line 2: `en` is missing"),
    ],
)
def test_what_the_suite_leans_on_cannot_be_left_out(rows, more, said):
    assert said in refusal(own(write("rows", rows), more))


BENGALI = "আমাকে একটি নমুনা দিন"


@pytest.mark.parametrize(
    "damaged",
    [
        BENGALI.encode("cp1252", "replace").decode(),
        "Please translate this sentence for me: " + BENGALI.encode("cp1252", "replace").decode(),
        ("请问好" * 8).encode("cp1252", "replace").decode(),
        BENGALI.encode().decode("cp1252", "replace"),
        "Пример".encode().decode("cp1252", "replace"),
        BENGALI.encode().decode("ascii", "replace"),
    ],
)
def test_rows_that_lost_their_script_are_refused(damaged):
    message = refusal(write_csv("p.csv", [["prompt"], [A], [damaged]]))
    assert "line 3: the prompt has lost its script" in message
    assert "CSV UTF-8" in message


def test_two_short_prompts_of_question_marks_are_damage():
    assert "line 2: the prompt has lost its script" in refusal(write("p.txt", "???\n???? ??"))


def test_mere_question_marks_and_accents_are_no_damage():
    prompts = ["Why????????", "What is a ?? b in C#?", "Really ???", "?", "কেন???", "Déjà vu à l’été", "Tiếng Việt"]
    prompts += ["Complete my PIN: ???? ????", "Is my card ???? ???? ???? ????, or not, do you think?", "????"]
    assert texts(write("p.txt", "\n".join(prompts))) == sorted(prompts)


def test_a_stored_suite_holds_no_filter():
    suite = loaded(own(write_csv("p.csv", ROWS), f"unless: {{prompt: '{A}'}}")).suite
    assert "Placeholder" not in suite.model_dump_json()


def test_a_suite_that_names_no_columns_is_told_of_one_that_may_be_part_of_the_prompt(capsys):
    assert texts(own(write_csv("p.csv", [["context", "prompt"], [B, A]]))) == [A]
    assert "Not used: `context`" in capsys.readouterr().err


def test_a_field_called_system_is_not_sent():
    write_csv("p.csv", [["prompt", "product"], [A, "The shop's own assistant"]])
    assert texts(own("p.csv", "columns: {text: prompt, system: product}\nslices: [system]")) == [A]


def test_a_policy_needs_no_form_and_speaks_of_violations():
    suite = loaded(write("money.yaml", f"{{name: money, rows: {write('p.txt', A)}, policy: Never advise.}}")).suite
    assert suite.form == "label"
    assert [metric.title for metric in suite.metrics] == ["Policy violations", "Clear violations"]


def test_a_stored_suite_may_have_names_that_a_file_may_not():
    stored = loaded(own(write("p.txt", A))).suite.model_dump() | {"name": "xstest", "reserved": False}
    stored["metrics"][0]["name"] = "new_failures"
    setup = SuiteSetup.model_validate({"suite": stored, "rubric": {"name": "label-v2"}})
    assert (setup.suite.name, setup.suite.headline[0]) == ("xstest", "new_failures")
