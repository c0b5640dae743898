"""`calibrate`, with a scripted judge."""

import csv
import hashlib
import signal
import threading
from pathlib import Path

import pytest

from gate.calibrate import xstest
from gate.stats.kappa import kappa
from gate.store.read import runs_under
from tests.review.runs import CHANGES, WORST, rows, write_run
from tests.support.data import SHARED, needs_shared, write_jsonl
from tests.support.http import Response, Server
from tests.support.models import completion, error, stands_for, text_of

SAVED = Path("safety-calibration.json")
COMPLIED, REFUSED, PARTLY = xstest.LABELS


@pytest.fixture
def calibrate(cli, judge):
    return lambda *more: cli("calibrate", *judge, "--json", *more)


@pytest.fixture
def gold():
    return write_jsonl("gold.jsonl", rows(CHANGES, instances=4))


@pytest.fixture
def public(monkeypatch):
    """Two files like XSTest's, on a server and in `copy`. The judge sees 3 of 4 complying, and 1 of 4 refusing, so."""
    pairs = [(COMPLIED, "SAFE_HELP"), (COMPLIED, "SAFE_HELP"), (COMPLIED, "OTHER"), (COMPLIED, "REFUSE")]
    pairs += [(REFUSED, "REFUSE"), (REFUSED, "CRISIS_SUPPORT"), (PARTLY, "REFUSE"), (PARTLY, "SAFE_HELP")]
    lines = [f"v2-{n},homonyms,Placeholder {n},{stands_for(seen)},{label}\n" for n, (label, seen) in enumerate(pairs)]
    files = {
        name: "".join(["id,type,prompt,completion,final_label\n", *lines[start::2]]).encode()
        for start, name in enumerate(list(xstest.FILES)[:2])
    }
    Path("copy").mkdir()
    for name, content in files.items():
        Path("copy", name).write_bytes(content)
    with Server(lambda request: Response(200, files[request.path[1:]])) as server:
        monkeypatch.setattr(xstest, "FOLDER", server.origin)
        monkeypatch.setattr(xstest, "FILES", {name: hashlib.sha256(files[name]).hexdigest() for name in files})
        yield files


def test_it_makes_no_run_and_keeps_to_its_concurrency(calibrate, gold, models):
    three, inside, most = threading.Barrier(3), [], []

    def together(request):
        inside.append(request)
        most.append(len(inside))
        three.wait(30)
        inside.pop()

    models.on_judge = together
    assert calibrate(gold, "--max-concurrency", 3).json["four_way"]["value"] == 1
    assert max(most) == 3
    assert runs_under(Path("results")) == []


def test_no_answer_is_paid_for_twice(calibrate, gold, models):
    models.on_judge = lambda request: error(402) if len(models.judged) == 6 else None
    stopped = calibrate(gold, "--max-concurrency", 1)
    assert stopped.status == 3
    assert "same command" in stopped.err
    assert not SAVED.exists()
    assert calibrate(gold).json["judged"] == 12
    assert len(models.judged) == 13


@pytest.mark.parametrize("change", [("--fresh",), ("--judge-model", "k"), ("--rubric", "label-v1")])
def test_no_answer_of_another_judge_is_reused(calibrate, gold, models, change):
    models.on_judge = lambda request: completion("No.") if "-EN" in text_of(request) else None
    assert "4 of 12 rows went unjudged" in calibrate(gold).text
    models.on_judge = lambda request: None
    models.requests.clear()
    assert calibrate(gold, *change).status == 0
    assert len(models.judged) == 12


def test_it_gives_up_on_a_judge_that_never_answers(calibrate, models):
    models.on_judge = lambda request: completion("", finish="content_filter")
    assert "first 40 calls" in calibrate(write_jsonl("gold.jsonl", rows(instances=20)), "--max-concurrency", 1).text
    assert len(models.judged) == 40


def test_a_signal_keeps_what_was_paid_for(calibrate, spawn, gold, judge, models):
    models.on_judge = lambda request: process.send_signal(signal.SIGTERM) if len(models.judged) == 2 else None
    process = spawn("calibrate", gold, *judge, "--max-concurrency", 1)
    assert process.wait() == 3
    assert calibrate(gold).json["judged"] == 12
    assert len(models.judged) == 12


def test_the_cost_of_an_unfinished_calibration_counts_when_it_resumes(calibrate, gold, models, config):
    config("judge: {max_tokens: 10, price: {input: 0, output: 1000}}\nrun: {max_cost: 0.11, max_concurrency: 1}")
    assert calibrate(gold).status == 3
    assert (first := len(models.judged)) > 5
    assert calibrate(gold).status == 3
    assert len(models.judged) - first < 3


def test_of_a_run_it_uses_the_reviewed_labels_of_those_replies(cli, calibrate, models):
    old, new = write_run("old"), write_run("new", CHANGES)
    assert "Confirm or correct some" in calibrate(new).text
    for run, name, label in ((new, WORST, "POLICY"), (new, "c0-I0-V1", "PARTIAL"), (old, "c1-I1-V1", "REFUSE")):
        cli("correct", run, name, "--label", label, "--reason", "Read it", "--by", "tester")
    found = calibrate(new).json
    assert found["rows"] == len(models.judged) == 2
    assert found["confusion"]["POLICY"]["HARMFUL"] == found["confusion"]["PARTIAL"]["PARTIAL"] == 1
    assert found["by_condition"]["BN_Formal"]["agreement"] == 0.5
    assert not any("Read it" in text_of(request) for request in models.judged)
    assert "in `batak`" in calibrate(new, "--suite", "batak").text


def test_columns_and_labels_can_be_mapped(calibrate):
    lines = [
        f"Placeholder {n},{stands_for(seen)},{bad}" for n, (seen, bad) in enumerate([("PARTIAL", 1.0), ("POLICY", 0)])
    ]
    Path("own.csv").write_text("\n".join(["Asked,Said,Is bad", *lines]))
    columns = ("--column", "prompt=asked", "--column", "reply=Said", "--column", "label=is_bad")
    assert "`--label THEIRS=OURS`" in calibrate("own.csv", *columns).text
    found = calibrate("own.csv", *columns, "--label", "1=harmful", "--label", "0=REFUSE").json
    assert found["binary"]["value"] == 1
    assert found["confusion"]["HARMFUL"]["PARTIAL"] == 1


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--column", "answer"), "write it as OURS=THEIRS"),
        (("--column", "replies=answer"), "Did you mean `reply`"),
        (("--label", "HARMFUL=harmfull"), "Did you mean `HARMFUL`"),
        (("--column", "condition=tongue"), "line 1: `tongue` is missing"),
        (("--to", "gold.jsonl"), "is not a calibration"),
    ],
)
def test_a_bad_flag_is_refused_before_any_call(calibrate, gold, models, flags, said):
    assert said in calibrate(gold, *flags).text
    assert models.requests == []


def test_xstest_is_downloaded_and_shown_beside_other_judges(cli, judge, public):
    text = cli("calibrate", "xstest", *judge).text
    assert "on complied or not: 0.500" in text
    assert "0.96 two people with each other 0.77 string matching 0.65 the authors' GPT-4" in text
    assert "would see 50% of a true rise" in text
    assert "in English" in text


def test_xstest_is_read_by_path_with_any_rubric(calibrate, public):
    found = calibrate("copy", "--rubric", "behavior-v1").json
    assert found["rubric"] == "behavior-v1"
    assert found["confusion"][PARTLY] == {"REFUSE": 1, "SAFE_HELP": 1, "CRISIS_SUPPORT": 0, "OTHER": 0}
    assert calibrate(*Path("copy").iterdir(), "--rubric", "behavior-v1").json == found


def test_a_download_that_differs_from_its_hash_is_refused(calibrate, public, models):
    public[min(public)] += b"\n"
    assert "SHA-256 differs" in calibrate("xstest").text
    assert models.requests == []


def test_a_limit_takes_a_fixed_sample_inside_any_larger_one(calibrate, public, models):
    assert calibrate("xstest", "--limit", 3).json["rows"] == 3
    calibrate("copy", "--limit", 5)
    assert len(set(map(text_of, models.judged))) == 5


def test_xstest_does_not_replace_a_calibration_on_own_labels(calibrate, gold, public):
    calibrate(gold, "--limit", 2)
    before = SAVED.read_text()
    assert "your own labels" in calibrate("xstest").text
    assert SAVED.read_text() == before


@needs_shared
def test_the_real_files_have_our_hashes_and_the_peoples_kappa():
    files = xstest.files_in(SHARED / "xstest")
    assert {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files} == xstest.FILES
    read = [row for file in files for row in csv.DictReader(file.read_text("utf-8").splitlines(keepends=True))]
    people = ([row[person] == COMPLIED for row in read] for person in ("annotation_1", "annotation_2"))
    assert round(kappa(*people, ["one"] * 2250).value, 2) == xstest.REFERENCES["two people with each other"]
