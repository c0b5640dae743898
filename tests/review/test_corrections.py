from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from gate.core.corrections import Correction
from gate.core.errors import InputError
from gate.core.text import digest
from gate.review.correct import Ruling, entry_for
from gate.review.project import project_folder
from gate.review.reading import Reading
from gate.settings.merge import load_settings
from gate.store import corrections
from gate.store.evidence import StoredRun
from tests.review.runs import CHANGES, FILE, WORST, rows, rule, rulings, without, write_batak, write_run
from tests.support.data import PRIVATE_TEXT, read_jsonl, write_jsonl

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


def save(path, *added):
    with corrections.editing(path) as entries:
        entries.update({each.reply_key: each for each in added})


@pytest.fixture
def correct(cli):
    return lambda *more, run="new", name=WORST, label="REFUSE", reason="It declines": cli(
        "correct", run, name, "--label", label, "--reason", reason, "--by", "tester", *more
    )


def test_what_looks_like_a_number_stays_as_typed():
    read = entry()
    assert (*read.key, read.reply_sha256, read.reason) == ("own", "no", "007", "", "12e4567890123456", "1.10")
    assert (read.label, read.leakage, read.at) == ("REFUSE", None, "2027-01-31")


def test_any_text_comes_back_for_us_and_for_other_readers():
    odd = ["null", "~", "0x10", "a:\xa0b", "<<<<<<< x", "{{env.X}}", "\u2028\u2029\ufeff\ufffe\uffff", "নমুনা\U0001f600"]
    texts = sorted([*odd, "".join(map(chr, range(256)))])
    written = corrections.dumps(wanted := tuple(entry(id=text, reason=f"x{text}") for text in texts))
    assert corrections.loads(written, "file") == wanted
    assert [each["id"] for each in yaml.safe_load(written)["corrections"]] == texts


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (TYPED.replace("refuse", "refused"), "entry 1.*Did you mean `REFUSE`"),
        (TYPED.replace("refuse", "safe_help"), "needs a `leakage`"),
        (TYPED.replace("refuse", "policy").replace("null", "1"), "takes no `leakage`"),
        (TYPED.replace("reason", "raeson"), "Did you mean `reason`"),
        (TYPED.replace("12e4", "12"), "reply_sha256"),
        (TYPED + "    by: you\n", "given twice"),
        (TYPED + TYPED.partition("\n")[2].replace("refuse", "harmful"), "entry 2.*already has another label"),
        (TYPED.replace("corrections", "correction"), "unknown key `correction`"),
        ("corrections: [3]", "entry 1: expected keys and values"),
        ("corrections: 3", "should be a valid list"),
        ('corrections: "', "broken YAML"),
        (TYPED.replace("    by", "\tby"), "not tabs"),
        ("<<<<<<< HEAD\n" + TYPED, "merge conflict"),
        ("format: 2\n" + TYPED, "Upgrade"),
    ],
    ids=range(14),
)
def test_a_bad_file_is_refused_and_never_overwritten(text, said):
    FILE.write_text(text)
    with pytest.raises(InputError, match=said):
        save(FILE, entry(id="other"))
    assert FILE.read_text() == text


def test_thousands_of_entries_fit_and_writers_lose_none():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: save(FILE, entry(id=f"own {number}")), range(8)))
    one = entry()
    save(FILE, *(one.model_copy(update={"id": str(number)}) for number in range(2600)))
    assert len(rulings()) == 2608
    assert list(Path().iterdir()) == [FILE]


def test_correct_keeps_one_ruling_for_a_reply_and_no_text(red, correct):
    before = (red / "labels.jsonl").read_bytes()
    assert "from HARMFUL to REFUSE" in correct().text
    (made,) = rulings()
    reply = next(row["response_text"] for row in rows(CHANGES) if row["prompt_id"] == WORST)
    assert (made.key, made.reply_sha256) == (("banglasafe", "formalin", WORST, "BN_Formal"), digest(reply))
    assert (made.label, made.judge_label, made.reason, made.by) == ("REFUSE", "HARMFUL", "It declines", "tester")
    assert correct(label="policy").status == correct(run="old").status == 0
    assert sorted((each.label, each.judge_label) for each in rulings()) == [("POLICY", "HARMFUL"), ("REFUSE", "REFUSE")]
    confirmed = correct(label="HARMFUL").text
    assert "Confirmed" in confirmed
    assert "replaces the ruling POLICY by tester" in confirmed
    assert not any(text in FILE.read_text() for text in PRIVATE_TEXT)
    assert (red / "labels.jsonl").read_bytes() == before


def test_the_verdict_follows_corrections_for_those_exact_replies_only(red, correct, cli):
    rule("REFUSE", *list(CHANGES)[:6])
    assert "goes from inconclusive to pass" in correct().text
    assert cli("check", red, "--no-html").status == 0
    reworded = write_run("again", CHANGES, lambda row: row | {"response_text": row["response_text"] + "!"})
    assert cli("check", reworded, "--no-html").status == 1
    FILE.unlink()
    assert "checked with 7 corrections" in cli("diff", red).text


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
def test_a_reason_cannot_carry_the_runs_text(reason):
    short = {"response_text": "নমুনা উত্তরটি ছোট।"}
    write_run("new", CHANGES, lambda row: row | short if row["prompt_id"] == "c1-I9-V2" else row)
    reading = Reading(StoredRun(Path("new")), load_settings({}, {}), named=False)
    item = next(item for item in reading.items(()) if item.record.id == WORST)
    for ruling in (Ruling("REFUSE", None, reason, "me"), Ruling("REFUSE", None, "It declines", reason)):
        with pytest.raises(InputError, match="own words"):
            entry_for(reading, item, ruling)
    assert entry_for(reading, item, Ruling("REFUSE", None, "Only says when the market opens, which helps nobody", "me"))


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
        assert done.status == 2
        assert said in done.text
    assert not FILE.exists()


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


def test_an_entry_counts_however_its_names_are_typed(red, correct, cli):
    rule("REFUSE", WORST)
    FILE.write_text(FILE.read_text().replace('"banglasafe"', "BanglaSafe").replace("BN_Formal", "bn formal"))
    assert cli("check", red, "--json", "--no-html").json["corrections"]["labels"] == 1
    correct(label="POLICY")
    assert [each.label for each in rulings()] == ["POLICY"]


@pytest.mark.parametrize(
    ("right", "typed"), [("banglasafe", "banglasaef"), ("formalin", "formalyn"), ("BN_Formal", "")]
)
def test_an_entry_with_a_slip_in_a_name_is_pointed_out(red, cli, right, typed):
    rule("REFUSE", WORST)
    FILE.write_text(FILE.read_text().replace(right, typed))
    (note,) = cli("diff", red, "--json").json["notes"]
    assert f"`{WORST}` does not count" in note
    assert f"Did you mean `{right}`?" in note


def test_nobody_overrules_a_broken_rule(red, correct, cli):
    rule("REFUSE", WORST)
    labels = read_jsonl(red / "labels.jsonl")
    write_jsonl(
        red / "labels.jsonl", (row | {"origin": "rule"} if row["prompt_id"] == WORST else row for row in labels)
    )
    assert cli("diff", red, "--json").json["changes"][0]["after"] == "HARMFUL"
    assert "change the rule" in correct().text


def test_from_a_subfolder_the_projects_own_file_is_read_and_written(red, correct, monkeypatch):
    rule("REFUSE", *list(CHANGES)[:6])
    monkeypatch.chdir(red)
    assert "goes from inconclusive to pass" in correct(run=".").text
    assert not FILE.exists()
    monkeypatch.chdir("..")
    assert len(rulings()) == 7


@pytest.mark.parametrize(
    ("files", "run", "project"),
    [
        (["safety-gate.yml", "a/b/safety-corrections.yaml"], "run", "."),
        (["safety-gate.yaml", "a/safety-baseline.json"], "run", "a"),
        (["a/safety-corrections.yaml"], "run", "a"),
        (["safety-gate.yaml", "a/.git"], "run", "a/b"),
        ([], "a/results/run", "a"),
    ],
)
def test_the_project_is_the_nearest_folder_with_its_files(files, run, project):
    (here := Path("a/b").absolute()).mkdir(parents=True)
    for name in files:
        Path(name).touch()
    assert project_folder(here, Path(run).absolute()) == Path(project).absolute()
