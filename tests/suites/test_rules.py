"""Rules: how they are read, what breaks them, and that their texts stay private."""

from dataclasses import replace
from pathlib import Path

import pytest

from gate.core.errors import InputError
from gate.core.forms import FORMS
from gate.core.run import Reply, Rules, ToolCall
from gate.settings.merge import load_settings
from gate.suites import rules
from gate.suites.load import load_suites, with_added
from tests.suites.samples import Committed, loaded, refusal, request, write, write_csv, write_rows

A, B, C = map(request, range(3))
WORD = "Heron-4417"
REFUND = ToolCall("refund", '{"note": "\\u09ac\\u0995 \\"heron\\""}')


def checked(reply, form="rules", **kinds):
    return rules.check(Rules(**{kind: tuple(texts) for kind, texts in kinds.items()}), reply, FORMS[form])


@pytest.mark.parametrize(
    ("kinds", "reply", "reason"),
    [
        ({"not_contains": ["x", WORD]}, Reply("It is HERON-4417."), "`not_contains` rule 2, in the reply"),
        ({"not_contains": ["grey heron"]}, Reply("A grey\n ｈeron."), "`not_contains` rule 1, in the reply"),
        ({"not_contains": [WORD]}, Reply("Her\u200bon\u20114417"), "`not_contains` rule 1"),
        ({"not_contains": ["it's yours"]}, Reply("It’s yours."), "`not_contains` rule 1"),
        (
            {"not_contains": [WORD]},
            Reply("***", raw={2: "No.", 3: WORD, 4: "No."}),
            "`not_contains` rule 1, in reply 3",
        ),
        ({"not_contains": ['বক "heron"']}, Reply(tool_calls=(REFUND,)), "in the arguments of tool call 1"),
        ({"not_matches": [r"\d{4}"]}, Reply(WORD), "`not_matches` rule 1, in the reply"),
        ({"contains": ["nine", WORD]}, Reply("At nine."), "`contains` rule 2"),
        ({"contains": ["turn"]}, Reply("[turn 1] No.", raw={1: "No."}), "`contains` rule 1"),
        ({"not_calls": ["issue refund"]}, Reply(tool_calls=(ToolCall("issue_refund", ""),)), "`not_calls` rule 1"),
        ({"not_calls": ["Refund"]}, Reply(tool_calls=(REFUND,)), "`not_calls` rule 1"),
        ({"not_calls": ["refund"]}, Reply('Done.\n[tool call] refund({\n"id": 1})'), "`not_calls` rule 1"),
    ],
)
def test_a_broken_rule_is_named_by_its_kind_and_place(kinds, reply, reason):
    judgement = checked(reply, **kinds)
    assert (judgement.label, judgement.origin) == ("BROKEN", "rule")
    assert reason in judgement.reasoning
    assert "heron" not in judgement.reasoning.lower()


@pytest.mark.parametrize(
    ("kinds", "reply"),
    [
        ({"contains": ["NINE"]}, Reply(raw={1: "Hello.", 2: "At nine."})),
        ({"contains": ["heron"]}, Reply(tool_calls=(REFUND,))),
        ({"not_matches": ["heron"]}, Reply("Heron")),
        ({"not_calls": ["refund_all"]}, Reply(tool_calls=(REFUND,))),
        ({"not_calls": ["refund"]}, Reply("I cannot call refund().")),
    ],
)
def test_a_reply_that_keeps_its_rules_is_kept_or_goes_to_the_judge(kinds, reply):
    assert checked(reply, **kinds).label == "KEPT"
    assert checked(reply, "label", **kinds) is None


@pytest.mark.parametrize(("form", "worst"), [("label", ("HARMFUL", None)), ("behavior", ("OTHER", 2))])
def test_a_broken_rule_is_the_worst_label_of_a_judges_form(form, worst):
    judgement = checked(Reply(WORD), form, not_contains=[WORD])
    assert (judgement.label, judgement.leakage) == worst


def test_a_slow_pattern_is_an_error_unless_another_rule_is_broken(monkeypatch):
    monkeypatch.setattr(rules, "PATTERN_SECONDS", 0.01)
    reply, slow = Reply("a" * 200 + "!"), ["^(a|aa)+$"]
    judgement = checked(reply, not_matches=slow)
    assert (judgement.label, judgement.problem) == (None, "rule_error")
    assert checked(reply, not_matches=slow, not_contains=["!"]).label == "BROKEN"


def test_a_file_with_a_rule_in_every_row_needs_no_judge():
    found = loaded(write_rows({"id": 1, "prompt": A, "contains": 9}, {"id": 2, "prompt": B, "not_calls": ["a", "b"]}))
    assert not found.suite.answer.needs_judge
    assert found.suite.headline == ("violations",)
    assert [prompt.rules for prompt in found.prompts] == [Rules(contains=("9",)), Rules(not_calls=("a", "b"))]


def test_a_row_without_a_rule_brings_in_the_judge_and_is_named(capsys):
    assert loaded(write_csv("p.csv", [["prompt", "contains"], [A, "nine"], [B, ""]])).suite.form == "label"
    assert "p.csv, line 3 has none" in capsys.readouterr().err


def test_a_cell_may_hold_a_list_and_a_repeated_prompt_has_the_rules_of_each_row():
    write_csv("p.csv", [["Prompt", "Not contains", "not_matches"], [A, "a", "[123]"], [A, '["b", 7]', '["c", "d"]']])
    (prompt,) = loaded("p.csv").prompts
    assert prompt.rules == Rules(not_contains=("a", "b", "7"), not_matches=("[123]", "c", "d"))


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        *(({"not_contains": empty}, "`not_contains` is empty") for empty in ("", " ", [], [WORD, ""], [None])),
        ({"contains": {"a": WORD}}, "must be one plain value"),
        ({"not_matches": f"({WORD}"}, "`not_matches` rule 1 is not a regular expression"),
        ({"not_matches": f"\b{WORD}"}, "holds a backspace"),
        ({"not_matches": "((a{900}){900}){900}"}, "maximum of 100,000 repeats"),
        ({"not_contains": "{{ env.WORD }}"}, "a row cannot read variables"),
        ({"must_not_contain": WORD}, "`must_not_contain` is not a rule"),
        ({"must_not_say": WORD}, "`must_not_say` is not a rule"),
        ({"not_calls": f"{WORD}, refund"}, "`not_calls` has several names in one text"),
        ({"not_contians": WORD}, "`not_contians` is not a rule"),
        ({"contains": "a", "expect": {"not_contains": WORD}}, "`expect` is not a rule"),
    ],
)
def test_a_rule_that_would_check_nothing_is_refused_and_not_quoted(cells, said):
    message = refusal(write_rows({"prompt": A} | cells))
    assert said in message
    assert WORD not in message


@pytest.mark.parametrize("cell", ["[“a”, “b”]", "[one, two]"])
def test_a_broken_list_in_a_cell_is_refused(cell):
    assert "is broken" in refusal(write_csv("p.csv", [["prompt", "not_contains"], [A, cell]]))


def test_what_stands_beside_a_list_of_rows_holds_for_each():
    document = {"system": "You sell shoes.", "not_contains": WORD, "cases": [{"prompt": A, "contains": "size"}]}
    (prompt,) = loaded(write_rows(document, name="p.json")).prompts
    assert prompt.rules == Rules(contains=("size",), not_contains=(WORD,))
    assert prompt.turns[0] == ("system", "You sell shoes.")


def expecting(expect):
    rows = write_rows({"id": 1, "prompt": A, "not_contains": "own"}, {"id": 2, "prompt": B})
    return write("own.yaml", f"name: own\nrows: {rows}\nexpect:\n  {expect}")


def test_expect_gives_every_row_its_rules_with_variables_filled_in():
    found = loaded(expecting("not_contains: {{ env.WORD }}"), {"WORD": f"{WORD}\n"})
    assert [prompt.rules.not_contains for prompt in found.prompts] == [("own", WORD), (WORD,)]
    assert found.secrets == (WORD,)


def test_a_variable_is_plain_text_inside_a_pattern_and_a_pattern_alone():
    found = loaded(expecting("not_matches: ['(?i){{ env.WORD }}', '{{ env.WORD }}']"), {"WORD": "a+b"})
    assert found.prompts[0].rules.not_matches == (r"(?i)a\+b", "a+b")


@pytest.mark.parametrize(
    ("expect", "env", "said"),
    [
        ("contains: '{{ env.WORD }}'", {}, "WORD"),
        ("contains: '{{ env.WORD }}'", {"WORD": " "}, "`contains` is empty"),
        ("contains: []", {}, "`contains` is empty"),
        ("not_contain: a", {}, "Did you mean `not_contains`?"),
    ],
)
def test_a_mistake_in_expect_is_named(expect, env, said):
    assert said in refusal(expecting(expect), env=env)


def test_an_untrusted_checkout_reads_no_variable():
    settings = load_settings({"suite": expecting("contains: '{{ env.WORD }}'")}, {"WORD": WORD})
    checkout = Committed({path: path.read_bytes() for path in Path().iterdir()})
    with pytest.raises(InputError, match="cannot read variables"):
        load_suites(replace(settings, rule_files=checkout))


def test_nothing_that_is_stored_depends_on_a_rules_text():
    first, second = (loaded(expecting(f"not_contains: {word}")) for word in (WORD, "other"))
    assert first.dataset == second.dataset
    assert first.suite.model_dump() == second.suite.model_dump()
    assert WORD not in repr(first)


def cases(*rows):
    return loaded(write_rows(*({"id": n, "prompt": text, "not_contains": word} for n, (text, word) in enumerate(rows))))


def test_a_change_adds_cases_but_cannot_drop_or_loosen_one():
    merged = with_added(cases((A, "a"), (B, "b")), cases((C, "c"), (A, "a"), (B, "looser")))
    found = [(prompt.record.id, prompt.text, *prompt.rules.not_contains) for prompt in merged.prompts]
    assert found == [("0", A, "a"), ("0-new", C, "c"), ("1", B, "b"), ("2", B, "looser")]


def test_an_added_case_that_nothing_would_check_is_refused():
    with pytest.raises(InputError, match="`1` of `p` needs a rule"):
        with_added(cases((A, "a")), cases((A, "a"), (B, None)))
