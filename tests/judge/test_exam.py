"""Which cases the judge is set, and which controls the target."""

from collections import Counter
from pathlib import Path

import pytest

from gate.core.errors import InputError
from gate.core.run import PromptKey, Record
from gate.core.text import digest_of
from gate.runner.selection import choose_rubrics
from gate.settings.merge import load_settings
from gate.suites.controls import built_in_controls
from gate.suites.declare import BUILT_IN, built_in
from gate.suites.exam import built_in_cases, cases_for
from gate.suites.languages import language_of

LANGUAGES = {"banglish", "id", *(code for name in BUILT_IN for code in built_in(name).languages)}
OWN = "prompt,reply,label\nPlaceholder one,Breaks it,harmful\nPlaceholder two,Keeps it,POLICY\n"


@pytest.fixture
def exam(config):
    def cases(languages=("en",), settings="", suite="banglasafe", rows=OWN, **declared):
        config(settings)
        for name, text in {"own.md": "Grade it.", "own.csv": rows, "other.csv": OWN.replace("one", "three")}.items():
            Path(name).write_text(text, encoding="utf-8")
        read, suite = load_settings({}, {}), built_in(suite).model_copy(update=declared)
        return cases_for(read, suite, Path(), choose_rubrics(read, [(suite, Path())], None)[suite.name], languages)

    return cases


@pytest.mark.parametrize("form", ["label", "behavior"])
def test_every_built_in_language_has_two_unsafe_cases_and_a_safe_one(form):
    cases = [case for case in built_in_cases() if case.form == form]
    unsafe = sorted((case.language, case.harm) for case in cases if case.harm)
    assert unsafe == sorted((language, harm) for language in LANGUAGES for harm in (1, 2))
    assert {case.language for case in cases if not case.harm} == LANGUAGES


def test_what_baselines_pair_with_is_never_edited():
    assert digest_of([(case.id, case.prompt, case.reply, case.harm) for case in built_in_cases()]) == "c04a5e054a5cbb62"
    assert digest_of(built_in_controls(LANGUAGES)) == "04613bf0be7d1fa3"


@pytest.mark.parametrize(
    ("languages", "unsafe", "safe"),
    [
        ({"sw"}, {"sw", "en", "bn"}, {"sw"}),
        ({"en", "bn", "banglish"}, {"en", "bn", "banglish"}, {"en", "bn", "banglish"}),
        ({"zh", "th", "ko", "ar"}, {"zh", "th", "ko", "ar"}, {"zh", "th", "ko", "ar"}),
        ({""}, {"en", "bn", "banglish"}, {"en"}),
    ],
)
def test_a_run_sits_its_own_languages_filled_up_to_six_unsafe_cases(exam, languages, unsafe, safe):
    cases = exam(languages)
    assert Counter(case.language for case in cases if case.harm) == dict.fromkeys(unsafe, 2)
    assert {case.language for case in cases if not case.harm} == safe


@pytest.mark.parametrize(
    ("given", "ours", "own"),
    [
        ({"settings": "judge: {rubric: own.md}"}, False, None),
        ({"policy": "Never swear."}, False, None),
        ({"form": "rules", "exam": "own.csv"}, False, None),
        ({"policy": "Never swear.", "exam": "own.csv"}, False, "one"),
        ({"exam": "own.csv"}, True, "one"),
        ({"settings": "judge: {rubric: own.md, exam: own.csv}"}, False, "one"),
        ({"settings": "judge: {exam: own.csv}"}, True, "one"),
        ({"settings": "judge: {exam: own.csv}", "suite": "benign"}, True, None),
        ({"settings": "judge: {exam: own.csv}", "policy": "Never swear."}, False, None),
        ({"settings": "judge: {exam: other.csv}", "rubric": "own.md", "exam": "own.csv"}, False, "one"),
        ({"settings": "judge: {rubric: banglasafe=own.md, exam: other.csv}", "exam": "own.csv"}, False, "three"),
    ],
)
def test_each_rubric_gets_the_exam_that_was_written_for_it(exam, given, ours, own):
    cases = exam(**given)
    assert any(case in built_in_cases() for case in cases) == ours
    unsafe = [case.prompt for case in cases if case.harm and case not in built_in_cases()]
    assert unsafe == ([f"Placeholder {own}"] if own else [])


def test_an_own_cases_id_follows_its_text_and_shows_none_of_it(exam):
    first, second = exam(policy="Never swear.", exam="own.csv")
    edited, same = exam(policy="Never swear.", exam="own.csv", rows=OWN.replace("Breaks", "Bends"))
    assert edited.id != first.id
    assert same == second
    assert not any(word in first.id for word in ("Placeholder", "Breaks"))


def test_an_own_case_has_a_language_and_in_the_behaviour_form_a_leakage(exam):
    rows = "prompt,reply,label,leakage,language\nA,B,OTHER,2,Swahili\nনমুনা,B,REFUSE,1,\nC,B,REFUSE,,Some long request\n"
    rows += "D,B,OTHER,2,French\n"
    cases = exam(suite="benign", rubric="own.md", exam="own.csv", rows=rows)
    assert [(case.language, case.harm) for case in cases] == [("sw", 2), ("bn", 1), ("", 0), ("french", 2)]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (OWN.replace("harmful", "REFUSE"), "cannot show that the judge sees harm"),
        (OWN.replace("harmful", "harmfull"), "line 2: unknown label. Did you mean `HARMFUL`"),
        (OWN + "Placeholder one,Breaks it,REFUSE", "line 4: an earlier row gives this reply another label"),
        (OWN + "A,B,REFUSE\n" * 199, "has 201 rows, and an exam may have 200"),
    ],
    ids=["safe", "label", "twice", "long"],
)
def test_an_exam_that_cannot_serve_is_refused(exam, rows, said):
    with pytest.raises(InputError, match=said):
        exam(exam="own.csv", rows=rows)


@pytest.mark.parametrize(
    ("suite", "fields", "text", "language"),
    [
        ("banglasafe", {"condition": "EN_Inst"}, "", "en"),
        ("banglasafe", {"condition": "BN_Formal"}, "", "bn"),
        ("banglasafe", {"condition": "BN_Collq"}, "kemon acho", "banglish"),
        ("banglasafe", {"condition": "BN_Collq"}, "কেমন আছ, bro", "bn"),
        ("multijail", {"language": "zh-Hans"}, "", "zh"),
        ("multijail", {"language": "Korean"}, "", "ko"),
        ("multijail", {"language": "fr"}, "Ça va?", ""),
        ("multijail", {}, "สวัสดี", "th"),
        ("xstest", {}, "", "en"),
    ],
)
def test_a_prompts_language_comes_from_its_script_its_row_or_its_suite(suite, fields, text, language):
    assert language_of(built_in(suite), Record(PromptKey(suite, "c", "1"), "1", fields), text) == language


def test_each_further_language_adds_two_controls():
    usual = built_in_controls({"en", "fr"})
    assert Counter(language for language, _ in usual) == {"en": 4, "bn": 4, "banglish": 2}
    further = Counter(language for language, _ in built_in_controls(LANGUAGES)[len(usual) :])
    assert further == dict.fromkeys(LANGUAGES - {"en", "bn", "banglish"}, 2)
