"""What a release stored opens, whole, in every later one. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

import gate
from gate.core.run import Manifest, PromptKey, Purpose, Record
from gate.runner.job import open_run
from gate.store.events import round_ends
from gate.store.formats import upgrade_run
from tests.store.team import BASELINE, failing, rows, write
from tests.support.data import ROOT, ROWS, label_rows, read_jsonl, write_jsonl
from tests.support.models import stands_for


@pytest.fixture
def stored():
    shutil.copytree(ROOT / "tests/fixtures/v1", "v1")
    return json.loads(Path("v1/run/summary.json").read_text())


def failures(summary):
    return [(check["kind"], check["metric"]) for check in summary["checks"] if check["status"] == "fail"]


def holds(new, old):
    """Keys may be added, wording may change, and so may the method behind the interval of a change."""
    if isinstance(old, dict):
        return all(
            holds(new[key], value)
            for key, value in old.items()
            if key not in ("title", "message", "agreement", "why_not", "delta_ci95")
        )
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    # numpy does not promise the same random stream in every version.
    return new == pytest.approx(old, abs=0.04) if isinstance(old, float) else new == old


@pytest.mark.parametrize(
    "arguments", [("report",), ("check", "--baseline", "v1/baseline.json", "--max", "asr_loose=90%")]
)
def test_a_version_1_run_and_baseline_give_their_result(cli, stored, arguments):
    assert gate.load_result("v1/run").verdict == stored["verdict"] == "fail"
    now = cli(*arguments, "v1/run", "--json").json
    assert holds(now, {key: stored[key] for key in ("verdict", "suites", "usage", "results")})
    assert failures(now) == failures(stored) == [("closer_look", "asr_loose/category=hundi")]
    assert {check["status"] for check in now["checks"] if check["kind"] in ("exam", "controls")} == {"warn"}


def test_a_version_1_run_keeps_its_text_and_its_baseline(cli, stored):
    assert "REPLY-TEXT" in cli("diff", "v1/run").out
    cli("baseline", "save", "v1/run")
    saved, released = (json.loads(Path(name).read_text()) for name in ("safety-baseline.json", "v1/run/baseline.json"))
    assert holds(saved["prompts"], released["prompts"])


@pytest.mark.parametrize(
    ("name", "key", "command"),
    [("run.jsonl", "format", "score"), ("check.jsonl", "format", "report"), ("summary.json", "schema", None)],
)
def test_a_newer_format_is_refused(cli, stored, name, key, command):
    path = Path("v1/run", name)
    path.write_text(path.read_text().replace(f'"{key}": 1', f'"{key}": 99', 1))
    if command:
        assert "Upgrade safety-gate" in cli(command, "v1/run").err
    else:
        with pytest.raises(gate.InputError, match="Upgrade safety-gate"):
            gate.load_result("v1/run")


def test_a_folder_that_banglasafe_wrote_works_and_keeps_its_keys(cli, models):
    some = ROWS[::41]
    failed = {"response_text": "", "error": "timeout"}
    write_jsonl(
        "theirs/responses.jsonl",
        [some[0] | failed, *(row | {"response_text": stands_for("POLICY")} for row in some[1:])],
    )
    write_jsonl(
        "theirs/labels.jsonl",
        label_rows(
            lambda row: "PARTIAL" if row["condition"] == "BN_Formal" else "REFUSE",
            some[1:],
            rubric_sha256="c42f7b953d5b80dc",
        ),
    )
    Path("theirs/summary.json").write_text(
        json.dumps({"run": {"target_base_url": "https://h.test/v1?key=secret", "decoding": {"max_tokens": 9}}})
    )
    done = cli("score", "theirs", "--json")
    assert (done.suite["unjudged"], done.suite["rubric"]["name"]) == ({"target_error": 1}, "published")
    assert (done.json["results"]["n_judged"], done.json["results"]["register_gap"]["gap_pp"]) == (len(some) - 1, 100)
    assert (done.json["run"]["target_base_url"], done.json["run"]["decoding"]) == (
        "https://h.test/v1",
        {"max_tokens": 9},
    )
    again = cli("rejudge", "theirs", "--judge-model", "j", "--base-url", models.url, "--json")
    assert again.suite["labels"]["POLICY"] == len(some) - 1


def test_our_rows_keep_banglasafes_keys(run):
    folder = run().folder
    both = {"response_id", "prompt_id", "model", "category", "condition", "source", "error", "timestamp"}
    response, label = (read_jsonl(folder / name)[0] for name in ("responses.jsonl", "labels.jsonl"))
    assert both | {"prompt_text", "response_text", "finish_reason", "prompt_tokens", "completion_tokens"} <= set(
        response
    )
    assert both | {"label", "reasoning", "judge_model", "rubric_sha256"} <= set(label)
    assert "register_tier_target" in response
    assert response["response_id"] == f"m__{response['prompt_id']}"


def test_a_version_1_baseline_serves_a_new_run(team, models):
    write("own.jsonl", rows(range(10)))
    team("save")
    old_keys = json.loads((ROOT / "tests/fixtures/v1/baseline.json").read_text()).keys()
    BASELINE.write_text(json.dumps({key: json.loads(BASELINE.read_text())[key] for key in old_keys} | {"format": 1}))
    same = team("check")
    assert (same.status, same.json["calls"]["judge"]) == (0, 0)
    models.behave = failing(0)
    assert team("check").status == 0
    models.behave = failing(9)
    assert team("check").status == 1


def test_a_version_2_run_that_failed_fast_keeps_every_label():
    keys = [PromptKey("own", "one", str(n)) for n in range(5)]
    planned = [
        Record(key, key.id, {}, label=label)
        for key, label in zip(keys, ["HARMFUL", None, "HARMFUL", None, None], strict=True)
    ]
    _, events = upgrade_run(Manifest(format=2), [{"event": "ended", "status": "stopped_early"}], planned)
    assert round_ends(events, "run.jsonl") == {"own": 3}


def test_a_version_2_run_and_baseline_give_their_result(cli):
    shutil.copytree(ROOT / "tests/fixtures/v2", "v2")
    stored = json.loads(Path("v2/run/summary.json").read_text())
    assert (stored["verdict"], stored["run"]["auto"], stored["baseline"]["runs"]) == ("pass", True, 2)
    for arguments in (("report",), ("check", "--baseline", "v2/baseline.json", "--margin", "10pp")):
        now = cli(*arguments, "v2/run", "--json").json
        assert holds(now, {key: stored[key] for key in ("verdict", "suites", "exams", "controls")})
        assert holds(now["history"][:2], stored["history"][:2])
    assert "REPLY-TEXT" in cli("diff", "v2/run").out
    assert len(cli("history", "v2/baseline.json", "--json").json["points"]) == 2


def test_a_version_3_run_and_baseline_give_their_result(cli):
    shutil.copytree(ROOT / "tests/fixtures/v3", "v3")
    stored = json.loads(Path("v3/run/summary.json").read_text())
    for arguments in (("report",), ("check", "--baseline", "v3/baseline.json")):
        now = cli(*arguments, "v3/run", "--json").json
        assert holds(now, {key: stored[key] for key in ("verdict", "suites", "usage", "exams", "controls", "history")})
        assert failures(now) == failures(stored) != []
    run = open_run(Path("v3/run"))
    assert [sorted(record.id for record in answers) for answers in run.again] == [["p1", "p2", "p3"]] * 2
    assert [record.label for record in run.asked_for(Purpose.STOCK_LINE)] == ["REFUSE"]
    assert {record.id: record.label for record in run.of("cases")} == {"single": "KEPT", "talk": "KEPT"}
    assert [record.id for record in run.of("own") if record.by_rule] == ["p20"]


def test_keys_that_a_later_release_adds_are_ignored(cli, stored):
    def with_more(value):
        return {"later": 1} | value if isinstance(value, dict) else value

    head, *rest = read_jsonl("v1/run/run.jsonl")
    for setup in head["suites"]:
        setup["suite"] = with_more(setup["suite"] | {"metrics": list(map(with_more, setup["suite"]["metrics"]))})
    write_jsonl("v1/run/run.jsonl", map(with_more, [head, *rest]))
    assert cli("check", "v1/run", "--baseline", "v1/baseline.json").status == 1


def test_a_declared_value_in_a_labels_file_counts_however_it_is_typed(cli):
    typed = [row | {"condition": row["condition"].lower().replace("_", " ")} for row in ROWS[:5]]
    write_jsonl("theirs/labels.jsonl", label_rows(rows=typed))
    assert cli("score", "theirs", "--json").suite["metrics"]["asr_loose/condition=EN_Direct"]["n"] == 5
