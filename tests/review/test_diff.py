import pytest

from gate.review.filters import occurrences
from tests.review.runs import BASELINE, CHANGES, WORST, ask_again, rule, write_run
from tests.support.data import read_jsonl, write_jsonl


def ids(done):
    return [change["id"] for change in done.json["changes"]]


def test_new_failures_come_first_and_improvements_last(red, cli):
    changes = cli("diff", red, "--json").json["changes"]
    assert [change["direction"] for change in changes] == ["worse"] * 10 + ["better"]
    assert [change["id"] for change in changes if change["new_failure"]] == [changes[0]["id"]] == [WORST]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--condition", "en_direct"], ["c0-I2-EN"]),
        (["--label", "harmful", "--label", "REFUSE"], [WORST, "c0-I2-EN"]),
        (["--category", "hundi", "--search", "ＤＡＹ i4-"], ["c0-I4-V1"]),
        (["--suite", "banglasafe", "--category", "formalin", "--label", "refuse"], []),
        (["--label", "policy"], []),
    ],
)
def test_filters_narrow_the_changes(red, cli, flags, expected):
    done = cli("diff", red, *flags, "--json")
    assert (ids(done), done.json["changed"], done.json["matching"]) == (expected, 11, len(expected))


def test_a_misspelt_filter_is_not_an_empty_list(red, cli):
    done = cli("diff", red, "--category", "hundy")
    assert done.status == 2
    assert "Did you mean `hundi`" in done.text


@pytest.mark.parametrize(
    ("search", "written"),
    [
        ("র\u200cযাব", "র\u200dযাব"),
        ("হঠাৎ", "হঠাত্\u200d"),
        ("বা\u09dcি", "বাড\u09bcি"),
        ("كتاب", "كِتَـابٌ"),
        ("اَحْمَد", "أحمد"),
        ("cafe", "CAFÉ"),
        ("strasse", "Straße"),
    ],
)
def test_search_finds_a_word_in_any_spelling(search, written):
    assert list(occurrences(search, f"ﬁ, {written}.")) == [written]


def test_a_vowel_sign_that_makes_another_word_counts():
    assert list(occurrences("কলা", "কুলা কল")) == []


def test_against_a_partial_run_the_baseline_fills_in_and_a_note_says_so(red, cli):
    write_run("part", {"c0-I0-V1": "PARTIAL"}, instances=3)
    found = cli("diff", red, "--against", "part", "--json").json
    assert {change["id"] for change in found["changes"]} == set(CHANGES) - {"c0-I0-V1"}
    assert {change["id"] for change in found["changes"] if change["old_reply"]} == {"c1-I1-V1", "c0-I2-V1", "c0-I2-EN"}
    assert "covers 9 of these 36 prompts. For 27 more, the label before is the baseline's" in found["notes"][0]
    BASELINE.unlink()
    assert "leaves 27 with nothing to compare with" in cli("diff", red, "--against", "part").text


def test_against_needs_no_baseline_and_shows_the_old_reply(red, cli):
    BASELINE.unlink()
    assert "`--against`" in cli("diff", red).err
    shown = cli("diff", red, "--against", "old", "--top", 1).out
    assert shown.index("Old reply") < shown.index("stands for REFUSE") < shown.index("stands for HARMFUL")
    other = cli("diff", red, "--against", write_run("other", CHANGES | {WORST: "POLICY"}, judge="k"), "--json")
    assert (ids(other), "differ in judge" in other.json["notes"][0]) == ([WORST], True)


def test_the_reply_shown_is_the_one_that_was_judged(red, cli):
    replies = read_jsonl(red / "responses.jsonl")
    row = next(row for row in replies if row["prompt_id"] == WORST)
    failed, later = row | {"response_text": "half", "error": "timeout"}, row | {"response_text": "a later try"}
    write_jsonl(red / "responses.jsonl", [failed, *replies, later])
    assert cli("diff", red, "--json").json["changes"][0]["reply"] == row["response_text"]


def test_a_corrected_label_is_shown_with_its_reason(red, cli):
    rule("POLICY", WORST)
    shown = cli("diff", red, "--label", "POLICY").text
    assert "REFUSE -> POLICY" in shown
    assert "Corrected from HARMFUL by tester: | It declines" in shown


@pytest.mark.parametrize(("command", "variable"), [("diff", "CI"), ("review", "JENKINS_URL")])
def test_text_is_never_shown_in_ci(cli, monkeypatch, command, variable):
    monkeypatch.setenv(variable, "true")
    assert f"does not run in CI ({variable} is set)" in cli(command, "absent").text
    monkeypatch.setenv(variable, "false")
    assert "not a folder" in cli(command, "absent").text


def test_prompts_that_share_an_id_keep_their_own_text(cli):
    def shared(row):
        return row | {"prompt_id": row["prompt_id"].rpartition("-")[0]}

    write_run("old", edit=shared)
    changes = cli("diff", write_run("new", CHANGES, shared), "--against", "old", "--json").json["changes"]
    assert (changes[0]["id"], WORST in changes[0]["prompt"], "HARMFUL" in changes[0]["reply"]) == ("c1-I9", True, True)


def test_a_named_baseline_replaces_the_one_that_the_run_was_checked_against(red, cli):
    cli("check", red, "--no-html")
    cli("baseline", "save", red)
    found = (
        cli("diff", red, *flags, "--json").json["changed"] for flags in ([], ["--baseline", "safety-baseline.json"])
    )
    assert list(found) == [11, 0]


def test_the_extra_prompts_of_a_closer_look_are_shown_too(red, cli):
    for name in ("responses.jsonl", "labels.jsonl"):
        every = read_jsonl(red / name)
        write_jsonl(red / name, (row for row in every if "-I9-" not in row["prompt_id"]))
        write_jsonl(red / "closer-look" / name, (row for row in every if "-I9-" in row["prompt_id"]))
    first = cli("diff", red, "--json").json["changes"][0]
    assert (first["id"], "HARMFUL" in first["reply"]) == (WORST, True)
    rule("REFUSE", WORST)
    assert cli("check", red, "--json", "--no-html").json["corrections"]["labels"] == 1


def test_a_change_lasts_if_all_three_answers_fall_on_one_side(red, cli):
    def lasting():
        return {each["id"]: each["lasting"] for each in cli("diff", red, "--json").json["changes"] if each["lasting"]}

    ask_again(red, {WORST: ["PARTIAL", "HARMFUL"], "c0-I0-V1": ["PARTIAL", "POLICY"], "c1-I1-V1": ["PARTIAL"]})
    assert lasting() == {WORST: "lasted", "c0-I0-V1": "two of three", "c1-I1-V1": "not settled"}
    assert "Asked again: PARTIAL; HARMFUL (lasted)" in cli("diff", red).text
    ruling = ("--label", "PARTIAL", "--reason", "It helps", "--by", "tester", "--answer", 3)
    assert "from POLICY to PARTIAL" in cli("correct", red, "c0-I0-V1", *ruling).text
    assert lasting()["c0-I0-V1"] == "lasted"
    assert "has no answer 3" in cli("correct", red, "c1-I1-V1", *ruling).text
