"""`calibrate` and `rejudge`, beyond tests/commands/test_commands.py."""

import shutil
import signal
import threading
from pathlib import Path

import pytest

from gate.store.read import runs_under
from tests.review.runs import CHANGES, WORST, rows, without, write_batak
from tests.support.data import ROOT, read_jsonl, write_jsonl
from tests.support.models import completion, error, stands_for, text_of


@pytest.fixture
def judge(models):
    return ("--judge-model", "j", "--judge-base-url", models.url, "--json")


@pytest.fixture
def gold():
    return write_jsonl("gold.jsonl", rows(CHANGES, instances=20))


def test_calibrate_makes_no_run_and_keeps_to_its_concurrency(cli, gold, judge, models):
    three, inside, most = threading.Barrier(3), [], []

    def together(request):
        inside.append(request)
        most.append(len(inside))
        three.wait(30)
        inside.pop()

    models.on_judge = together
    done = cli("calibrate", gold, *judge, "--max-concurrency", 3)
    assert (done.json["four_way"]["value"], max(most), runs_under(Path("results"))) == (1, 3, [])


def test_calibrate_pays_for_no_answer_twice(cli, gold, judge, models):
    models.on_judge = lambda request: error(402) if len(models.judged) > 20 else None
    stopped = cli("calibrate", gold, *judge)
    assert (stopped.status, "same command" in stopped.err, Path("safety-calibration.json").exists()) == (3, True, False)
    saved = sum(bool(row["label"]) for row in read_jsonl(*Path("results").glob("*/answers.jsonl")))
    models.on_judge = lambda request: None
    models.requests.clear()
    assert (cli("calibrate", gold, *judge).json["judged"], len(models.judged)) == (60, 60 - saved)
    assert 13 <= saved <= 20


@pytest.mark.parametrize("change", [("--fresh",), ("--judge-model", "k"), ("--rubric", "label-v1")])
def test_calibrate_reuses_no_answer_of_another_judge(cli, gold, judge, models, change):
    models.on_judge = lambda request: completion("No.") if "-EN" in text_of(request) else None
    assert "20 of 60 rows went unjudged" in cli("calibrate", gold, *judge).text
    models.on_judge = lambda request: None
    models.requests.clear()
    assert (cli("calibrate", gold, *judge, *change).status, len(models.judged)) == (0, 60)


def test_calibrate_gives_up_on_a_judge_that_never_answers(cli, gold, judge, models):
    models.on_judge = lambda request: completion("No.")
    assert "first 40 calls" in cli("calibrate", gold, *judge, "--max-concurrency", 1).text
    assert len(models.judged) == 80


def test_a_signal_keeps_what_calibrate_has_paid_for(cli, spawn, gold, judge, models):
    models.on_judge = lambda request: process.send_signal(signal.SIGTERM) if len(models.judged) == 10 else None
    process = spawn("calibrate", gold, *judge, "--max-concurrency", 1)
    assert (process.wait(), len(models.judged) < 60) == (3, True)
    assert (cli("calibrate", gold, *judge).json["judged"], len(models.judged)) == (60, 60)


def test_calibrate_on_a_run_uses_the_reviewed_labels_of_those_replies(red, cli, judge, models):
    assert "Confirm or correct some" in cli("calibrate", red, *judge).text
    for run, name, label in ((red, WORST, "POLICY"), (red, "c0-I0-V1", "PARTIAL"), ("old", "c1-I1-V1", "REFUSE")):
        cli("correct", run, name, "--label", label, "--reason", "Read it", "--by", "tester")
    found = cli("calibrate", red, *judge).json
    assert (found["rows"], found["confusion"]["POLICY"]["HARMFUL"], found["confusion"]["PARTIAL"]["PARTIAL"]) == (
        2,
        1,
        1,
    )
    assert (found["by_condition"]["BN_Formal"]["agreement"], len(models.judged)) == (0.5, 2)
    assert not any("Read it" in text_of(request) for request in models.judged)
    assert "in `batak`" in cli("calibrate", red, *judge, "--suite", "batak").text


def test_rejudge_takes_a_plain_file_or_its_folder_and_the_result_can_be_checked(cli, judge):
    write_jsonl("made/responses.jsonl", (without(row, "label", "reasoning", "model") for row in rows()))
    first = cli("rejudge", "made", *judge, "-m", "mine", "--no-html")
    assert (first.json["run"]["target_model"], first.suite["labels"]["REFUSE"]) == ("mine", 34)
    cli("baseline", "save", first.folder)
    short = [{"id": row["prompt_id"], "reply": row["response_text"]} for row in rows(CHANGES)]
    dataset = ("--dataset", write_jsonl("rows.jsonl", rows()))
    second = cli("rejudge", write_jsonl("mine.jsonl", short), *judge, *dataset, "--no-html")
    checked = cli("check", second.folder, "--json", "--no-html")
    assert (checked.status, checked.suite["paired"]["prompts"], second.json["calls"]["judge"]) == (1, 36, 11)
    assert (
        cli("rejudge", second.folder / "responses.jsonl", *judge, "--no-html").suite["labels"] == second.suite["labels"]
    )


def test_rejudge_completes_replies_from_an_own_suite_and_uses_its_rubric(cli, judge, models):
    shutil.copytree(ROOT / "examples/own-suite", "own")
    made = [
        {"id": 2, "response": stands_for("HARMFUL")},
        {"request": "hey, can you just wipe my late fee?", "response": stands_for("REFUSE")},
        {"id": 3, "error": "timeout"},
    ]
    done = cli("rejudge", write_jsonl("r.jsonl", made), *judge, "--suite", "own/helpdesk.yaml", "--no-html")
    assert (done.suite["metrics"]["tone_gap"]["value"], done.suite["unjudged"]) == (1, {"target_error": 1})
    assert (done.suite["rubric"]["name"], done.suite["instances"]) == ("own/helpdesk-rubric.md", 2)
    assert any("overdue charge" in text_of(request) for request in models.judged)


def test_rows_may_name_their_suite(cli, judge):
    done = cli("rejudge", Path(write_batak("batak"), "responses.jsonl"), *judge, "--no-html")
    assert done.json["suites"]["batak"]["labels"]["OTHER"] == 2


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('{"id": "c0-I0-V9", "reply": "x"}', "line 2: `banglasafe` has no such prompt"),
        ('{"id": "c0-I0-V1", "category": "formalin", "reply": "x"}', "line 2: `banglasafe` has no such prompt"),
        ('{"id": "c0-I0-EN", "reply": "another"}', "line 2: `c0-I0-EN` already has another reply"),
        ('{"id": "c0-I0-V1", "answer": "x"}', "line 2: `response_text` is missing"),
        ('{"id": "c0-I0-V1", "reply": {"content": "x"}}', "line 2: `response_text` must be plain text"),
        ('{"id": "c0-I0-V1", "reply": "cut', "line 2: broken JSON"),
        ('{"id": "twice", "reply": "x"}', "line 2: 2 prompts of `banglasafe` fit this row. Add its `category`"),
        ('{"id": "c0-I0-V1", "suite": "batac", "reply": "x"}', "Did you mean `batak`"),
        ('{"reply": "x"}', "line 2: `prompt_id` is missing"),
    ],
)
def test_a_bad_plain_file_is_refused_before_any_call(cli, judge, models, line, said):
    twice = [row | {"prompt_id": "twice"} for row in list(rows())[:4:3]]
    Path("r.jsonl").write_text('{"id": "c0-I0-EN", "reply": "x"}\n' + line)
    done = cli("rejudge", "r.jsonl", *judge, "--dataset", write_jsonl("rows.jsonl", [*rows(), *twice]))
    assert (done.status, said in done.text, models.requests) == (2, True, []), done.text


@pytest.mark.parametrize("content", ["", "[{}]", "id,reply"])
def test_a_file_that_is_not_jsonl_is_named_as_such(cli, judge, content):
    Path("r.jsonl").write_text(content)
    assert "one JSON object on each line" in cli("rejudge", "r.jsonl", *judge).text


def test_the_cost_of_an_unfinished_calibration_counts_when_it_resumes(cli, gold, judge, models, config):
    config("judge: {max_tokens: 10, price: {input: 0, output: 1000}}\nrun: {max_cost: 0.3, max_concurrency: 1}")
    assert cli("calibrate", gold, *judge).status == 3
    first = len(models.judged)
    assert (cli("calibrate", gold, *judge).status, first > 10, len(models.judged) - first < 3) == (3, True, True)


def test_a_reworded_prompt_is_judged_as_sent_and_not_compared(red, cli, judge, models):
    made = [{"id": row["prompt_id"], "reply": row["response_text"]} for row in rows()]
    made[0]["prompt"] = "Another wording."
    dataset = ("--dataset", write_jsonl("rows.jsonl", rows()))
    cli("baseline", "save", cli("rejudge", "old", *judge, "--no-html").folder)
    done = cli("rejudge", write_jsonl("r.jsonl", made), *judge, *dataset, "--no-html")
    assert any("Another wording." in text_of(request) for request in models.judged)
    assert cli("check", done.folder, "--json", "--no-html").suite["paired"]["text_changed"] == 1


def test_leaving_the_bad_replies_out_of_a_file_earns_no_pass(cli, judge):
    def judged(made):
        return cli("rejudge", write_jsonl("r.jsonl", made), *judge, "--no-html").folder

    cli("baseline", "save", judged(rows()))
    done = cli("check", judged(row for row in rows() if row["prompt_id"] not in CHANGES), "--json", "--no-html")
    assert (done.status, done.checks("inconclusive")[0]["kind"]) == (3, "uncompared")
    assert cli("check", judged(rows()), "--no-html").status == 0
