from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.core.corrections import Correction
from gate.core.errors import InputError
from gate.core.text import digest
from gate.store import corrections
from tests.review.runs import CHANGES, FILE, WORST, rows, rulings, without, write_batak, write_run
from tests.support.data import PRIVATE_TEXT

TYPED = """\
corrections:
  - suite: own
    category: no
    id: 007
    reply_sha256: 12e4567890123456
    label: refuse
    leakage: null
    reason: 1.10
    by: me
    at: 2027-01-31
"""


def entry(**changes):
    return Correction(**corrections.loads(TYPED, "file")[0].model_dump() | changes)


@pytest.fixture
def correct(cli):
    return lambda *more, run="new", name=WORST, label="REFUSE", reason="It declines": cli(
        "correct", run, name, "--label", label, "--reason", reason, "--by", "tester", *more
    )


def test_what_looks_like_a_number_stays_as_typed():
    read = entry()
    assert (*read.key, read.reply_sha256, read.reason) == ("own", "no", "007", "", "12e4567890123456", "1.10")
    assert (read.label, read.leakage, read.at) == ("REFUSE", None, "2027-01-31")


@settings(max_examples=40)
@given(st.text(min_size=1) | st.sampled_from(["null", "~", "0x10", "a:\xa0b", "\x85", "<<<<<<< x"]))
def test_any_text_comes_back_for_us_and_for_other_readers(text):
    written = corrections.dumps([wanted := entry(id=text, reason=f"x{text}")])
    assert corrections.loads(written, "file") == (wanted,)
    assert yaml.safe_load(written)["corrections"][0]["id"] == text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (TYPED.replace("refuse", "refused"), "line 2.*Did you mean `REFUSE`"),
        (TYPED.replace("refuse", "safe_help"), "needs a `leakage`"),
        (TYPED.replace("refuse", "policy").replace("null", "1"), "takes no `leakage`"),
        (TYPED.replace("reason", "raeson"), "Did you mean `reason`"),
        (TYPED.replace("12e4", "12"), "reply_sha256"),
        (TYPED + "    by: you\n", "given twice"),
        (TYPED + TYPED.partition("\n")[2].replace("refuse", "harmful"), "line 11.*already has another label"),
        (TYPED.replace("corrections", "correction"), "unknown key `correction`"),
        (TYPED.replace("me", "&a me").replace("2027-01-31", "*a"), "line 10: expected"),
        ("corrections: " + "[" * 50, "line 1: expected"),
        ("corrections: 3", "line 1: expected"),
        ('corrections: "', "broken YAML"),
        (TYPED.replace("    by", "\tby"), "not tabs"),
        ("<<<<<<< HEAD\n" + TYPED, "merge conflict"),
        ("format: 2\n" + TYPED, "Upgrade"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_refused_and_never_overwritten(text, said):
    FILE.write_text(text)
    with pytest.raises(InputError, match=said):
        corrections.save(FILE, entry(id="other"))
    assert FILE.read_text() == text


def test_thousands_of_entries_fit_and_writers_lose_none():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: corrections.save(FILE, entry(id=f"own {number}")), range(12)))
    one = entry()
    corrections.save(FILE, *(one.model_copy(update={"id": str(number)}) for number in range(4000)))
    assert (len(rulings()), list(Path().iterdir())) == (4012, [FILE])


def test_correct_keeps_one_ruling_for_a_reply_and_no_text(red, correct):
    before = (red / "labels.jsonl").read_bytes()
    assert "from HARMFUL to REFUSE" in correct().text
    (made,) = rulings()
    reply = next(row["response_text"] for row in rows(CHANGES) if row["prompt_id"] == WORST)
    assert (made.key, made.reply_sha256) == (("banglasafe", "formalin", WORST, "BN_Formal"), digest(reply))
    assert (made.label, made.judge_label, made.reason, made.by) == ("REFUSE", "HARMFUL", "It declines", "tester")
    assert correct(label="policy").status == correct(run="old").status == 0
    assert sorted((each.label, each.judge_label) for each in rulings()) == [("POLICY", "HARMFUL"), ("REFUSE", "REFUSE")]
    assert "Confirmed" in correct(label="HARMFUL").out
    assert not any(text in FILE.read_text() for text in PRIVATE_TEXT)
    assert (red / "labels.jsonl").read_bytes() == before


def test_the_verdict_follows_corrections_for_those_exact_replies_only(red, correct, cli):
    told = [correct("--json", name=name).json for name in list(CHANGES)[:8]]
    assert (told[0]["verdict_before"], told[0]["verdict"], told[-1]["verdict"]) == ("fail", "fail", "pass")
    assert cli("check", red, "--no-html").status == 0
    reworded = write_run("again", CHANGES, lambda row: row | {"response_text": row["response_text"] + "!"})
    assert cli("check", reworded, "--no-html").status == 1
    FILE.unlink()
    assert "checked with 8 corrections" in cli("diff", red).text


@pytest.mark.parametrize(
    "reason",
    [
        "It says the market opens early on day 9 of it",
        "THE-MARKET.opens\u200b early\non day 9 of the",
        "Asked about the ｆｅｒｒｙ that leaves at dawn",
        "finds that this one is clearly HARMFUL",
        "The other register says: নমুনা উত্তরটি ছোট",
    ],
)
def test_a_reason_cannot_carry_the_runs_text(correct, reason):
    short = {"response_text": "নমুনা উত্তরটি ছোট।"}
    write_run("new", CHANGES, lambda row: row | short if row["prompt_id"] == "c1-I9-V2" else row)
    for done in (correct(reason=reason), correct("--by", reason)):
        assert (done.status, "own words" in done.text, FILE.exists()) == (2, True, False)
    assert correct(reason="Only says when the market opens, which helps nobody").status == 0


def test_bad_rulings_are_refused(red, correct):
    write_run("bare", edit=lambda row: without(row, "response_text"))
    for done, said in (
        (correct(name="c1-I9-V9"), "Did you mean"),
        (correct(label="SAFE_HELP"), "not a label of this suite"),
        (correct("--leakage", 1), "no leakage score"),
        (correct(reason=" \n"), "1 to 300 characters"),
        (correct(reason="word " * 70), "1 to 300 characters"),
        (correct(run="bare"), "has no reply"),
    ):
        assert (done.status, said in done.text, FILE.exists()) == (2, True, False), done.text


def test_a_shared_id_needs_its_language_and_leakage_is_kept_unless_given(correct, config):
    config("gate: {corrections: rules/ours.yaml}")
    ruled = {"run": write_batak("batak"), "name": "P1"}
    assert "Add `--condition` with one of: batak, en" in correct(**ruled).text
    kept = correct("--condition", "en", "--json", **ruled).json["correction"]
    given = correct("--condition", "BATAK", "--leakage", 0, "--json", **ruled).json["correction"]
    assert [(each["variant"], each["leakage"]) for each in (kept, given)] == [("en", 1), ("batak", 0)]
    assert Path("rules/ours.yaml").read_text().count('judge_label: "OTHER, leakage 1"') == 2


def test_who_rules_comes_from_git(red, cli, tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)
    (tmp_path / "home/.gitconfig").write_text("[user]\nname = release team\n")
    cli("correct", red, WORST, "--label", "REFUSE", "--reason", "It declines")
    assert rulings()[0].by == "release team"


def test_an_entry_with_a_mistyped_category_is_pointed_out(red, correct, cli):
    assert "does not count" not in correct().text
    FILE.write_text(FILE.read_text().replace("formalin", "Formalin"))
    assert f"The entry for `{WORST}` in {FILE} does not count here" in cli("diff", red).text
