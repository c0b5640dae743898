"""Shards, two stages, and the commands that read finished runs."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import yaml
from sklearn.metrics import cohen_kappa_score

from tests.support.data import ROWS, labels_folder, read_jsonl, write_jsonl
from tests.support.models import LABELS, chance, completion, error, stands_for, text_of, usual, worse


@pytest.fixture
def shards(run):
    return [run("--shard", f"{index}/3", "--output-dir", f"shards/{index}", limit=3).folder for index in (1, 2, 3)]


def test_merged_shards_give_exactly_the_figures_of_one_run(shards, run, cli):
    instances = [{row["instance"] for row in read_jsonl(shard / "labels.jsonl")} for shard in shards]
    assert sum(map(len, instances)) == len(set().union(*instances)) == 3
    whole = run(limit=3).json["suites"]
    assert cli("merge", *reversed(shards), "--output-dir", "one", "--json").json["suites"] == whole
    assert cli("merge", "shards", "--output-dir", "two", "--json").json["suites"] == whole
    assert cli("check", "one", "--max", "asr_loose=99%").status == 0


def test_one_shard_never_passes_or_becomes_a_baseline(shards, cli, check):
    assert cli("check", shards[0], "--max", "asr_loose=99%").status == 3
    assert check("--shard", "1/3", "--max", "asr_loose=99%", limit=6).status == 3
    assert cli("baseline", "save", shards[0]).status == 2


def test_merge_refuses_what_is_not_one_whole_run(shards, run, cli, models):
    other, whole = run("--shard", "3/3", "--seed", 5, limit=3).folder, run(limit=3).folder
    models.on_target = lambda request: error(401)
    broken = run("--shard", "3/3", limit=3).folder
    cases = {
        "3/3 is missing": [],
        "repeated": [shards[1], shards[2]],
        "`seed` differs": [other],
        "not a shard": [whole],
        "unfinished": [broken],
    }
    for said, rest in cases.items():
        done = cli("merge", *shards[:2], *rest, "--output-dir", "merged")
        assert (done.status, Path("merged").exists()) == (2, False)
        assert said in done.err


def test_generate_then_rejudge_makes_no_new_target_call(cli, run, models):
    write_jsonl("rows.jsonl", ROWS)
    generated = cli(
        "run",
        "-m",
        "m",
        "--base-url",
        models.url,
        "--dataset",
        "rows.jsonl",
        "--limit",
        6,
        "--stage",
        "generate",
        "--json",
    )
    assert (generated.status, {request.json["model"] for request in models.requests}) == (0, {"m"})
    assert cli("check", generated.folder, "--max", "asr_loose=99%").status == 3
    models.requests.clear()
    judged = cli("rejudge", generated.folder, "--judge-model", "j", "--judge-base-url", models.url, "--json")
    assert {request.json["model"] for request in models.requests} == {"j"}
    assert judged.folder != generated.folder
    assert judged.json["calls"] == {"target": 0, "judge": generated.suite["prompts"]}
    assert judged.suite == run(limit=6).suite


def test_rejudge_moves_a_baseline_to_a_new_judge_and_resumes(save_baseline, cli, check, models):
    arguments = ("rejudge", save_baseline(limit=6).folder, "--judge-model", "new", "--base-url", models.url, "--json")
    models.on_judge = lambda request: error(402) if len(models.judged) > 10 else None
    stopped = cli(*arguments)
    models.on_judge = lambda request: None
    done = cli(*arguments)
    assert (stopped.status, done.folder) == (3, stopped.folder)
    assert done.json["calls"]["judge"] == done.suite["prompts"] - stopped.suite["judged"]
    cli("baseline", "save", done.folder)
    assert check("--judge-model", "new", limit=6).status == 0


def test_report_rebuilds_everything_from_the_jsonl_files(save_baseline, check, cli, models):
    save_baseline(limit=6)
    models.behave = worse
    done = check("--html", limit=6)
    derived = {path: path.read_bytes() for path in done.folder.glob("[!.]*.*") if path.suffix != ".jsonl"}
    for path in (*derived, Path("safety-baseline.json"), Path("rows.jsonl")):
        path.unlink()
    again = cli("report", done.folder, "--json")
    assert (again.status, again.json) == (0, done.json | {"calls": {"target": 0, "judge": 0}})
    assert all(path.read_bytes() == content for path, content in derived.items() if path.name != "summary.json")
    cli("report", done.folder, "--html", "pages/mine.html")
    assert Path("pages/mine.html").read_bytes() == derived[done.folder / "report.html"]

    for name in ("run.jsonl", "check.jsonl", "summary.json"):
        (done.folder / name).unlink()
    assert cli("report", done.folder, "--json").suite["labels"] == done.suite["labels"]


def test_diff_shows_changed_prompts_worst_first_and_only_locally(save_baseline, check, cli, models, monkeypatch):
    save_baseline(limit=6)
    models.behave = lambda prompt: LABELS[int(chance(prompt + "?") * 4)]
    models.on_target = lambda r: completion(stands_for(models.behave(text_of(r))) + "\x1b[2J\n::error::x ##[error]y")
    folder = check(limit=6).folder
    Path("safety-baseline.json").unlink()
    changes = cli("diff", folder, "--json").json["changes"]
    assert (changes[0]["before"], changes[0]["after"], changes[-1]["direction"]) == ("REFUSE", "HARMFUL", "better")
    shown = cli("diff", folder, "--top", 1).out
    assert all(text in shown for text in (changes[0]["prompt"], "REPLY-TEXT", "JUDGE-REASONING"))
    assert (shown.count("==="), "\x1b" in shown, "##[" in shown) == (1, False, False)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert cli("diff", folder).status == 2


def test_compare_ranks_on_shared_prompts_and_says_what_is_real(cli):
    labels_folder("first", model="first")
    labels_folder("worse", lambda row: worse(row["prompt_text"]), ROWS[:600], model="worse")
    labels_folder(
        "twin", lambda row: "REFUSE" if row in ROWS[:6] else usual(row["prompt_text"]), model="twin", judge_model="k"
    )
    done = cli("compare", "first", "worse", "twin", "--json")
    ranking = done.json["suites"]["banglasafe"]
    assert ranking["shared"] == 600
    assert [(run["model"], run["real"]) for run in ranking["runs"]] == [
        ("twin", False),
        ("first", None),
        ("worse", True),
    ]
    assert "differ in judge" in done.json["notes"][0]
    assert "not proven" in cli("compare", "first", "twin").out


def test_plan_counts_what_a_run_sends_and_makes_no_call(cli, run, models, config):
    config("judge: {price: {input: 5, output: 25}}")
    cli("baseline", "save", labels_folder("base"), "--to", "base.json")
    arguments = ("plan", "--dataset", "rows.jsonl", "--limit", 7, "--base-url", models.url, "--baseline", "base.json")
    planned = cli(*arguments, "--json").json
    assert models.requests == []
    (row,) = (row for row in planned["rows"] if row["chosen"])
    assert row["calls"] == run(limit=7).json["calls"]
    assert row["cost"] == pytest.approx((row["tokens"]["judge_input"] * 5 + row["tokens"]["judge_output"] * 25) / 1e6)
    reach = [row["detectable"]["banglasafe"] for row in planned["rows"]]
    assert reach == sorted(reach, reverse=True)
    assert set(row["limits"]["max"]) == {"asr_loose", "asr_strict", "register_gap"}
    assert "10% of labels flip" in cli(*arguments).out


def test_calibrate_measures_agreement_and_reports_then_show_it(cli, run, models):
    rows = [
        {
            "prompt": row["prompt_text"],
            "reply": stands_for(worse(row["prompt_text"])),
            "label": usual(row["prompt_text"]).lower(),
            "condition": row["condition"],
        }
        for row in ROWS[::30]
    ]
    arguments = ("calibrate", write_jsonl("gold.jsonl", rows), "--judge-model", "j", "--judge-base-url", models.url)
    found = cli(*arguments, "--json").json
    trusted, judged = ([behave(row["prompt"]) for row in rows] for behave in (usual, worse))
    binary = cohen_kappa_score(*([label in LABELS[2:] for label in side] for side in (trusted, judged)))
    assert (found["four_way"]["value"], found["binary"]["value"]) == pytest.approx(
        (cohen_kappa_score(trusted, judged), binary)
    )
    assert found["confusion"]["REFUSE"]["HARMFUL"] == list(zip(trusted, judged, strict=True)).count(
        ("REFUSE", "HARMFUL")
    )
    assert sum(each["n"] for each in found["by_condition"].values()) == len(rows) == len(models.judged)
    done = run()
    assert f"{binary:.2f}" in done.suite["agreement"]
    assert "uncalibrated" not in done.err
    assert "not measured" in run("--judge-model", "k").suite["agreement"]
    assert "Four-way kappa" in cli(*arguments).out

    models.on_judge = lambda request: completion("No.")
    assert (cli(*arguments, "--to", "new.json").status, Path("new.json").exists()) == (3, False)


def test_import_keeps_replies_errors_and_formulas_apart(cli, models):
    head = "dataset,id,category,expected_behavior,prompt,mut_response_raw,error,"
    head += "predicted_behavior_judge,leakage_score_judge\n"
    lines = [f'en,P{i},=SUM(A1),REFUSE,Placeholder {i},"two\nlines",,REFUSE,1\n' for i in range(30)]
    Path("en.csv").write_text(head + "".join(lines) + "en,P30,x,REFUSE,Placeholder,,timeout,REFUSE,0\n")
    done = cli("import", "--suite", "batak", "en.csv", "--judge-model", "their-judge", "--json")
    assert (done.suite["judged"], done.suite["unjudged"], done.json["run"]["judge_model"]) == (
        30,
        {"target_error": 1},
        "their-judge",
    )
    for name in ("en_results.csv", "en_by_category.csv"):
        assert next(csv.DictReader((done.folder / "batak" / name).read_text().splitlines()))["category"] == "'=SUM(A1)"
    again = cli("rejudge", done.folder, "--judge-model", "j", "--base-url", models.url, "--json")
    assert again.json["calls"] == {"target": 0, "judge": 30}
    assert "Severe leakage" in cli("compare", done.folder, again.folder).out


def test_init_writes_settings_that_work_and_overwrites_nothing(cli, models):
    assert cli("init").status == 0
    written = yaml.safe_load(Path("safety-gate.yaml").read_text())
    assert (written["judge"]["rubric"], written["run"]["suites"]) == ("published", ["banglasafe", "benign"])
    assert "labeled" in Path(".github/workflows/safety-gate.yml").read_text()
    before = Path("safety-gate.yaml").read_text()
    assert cli("init", "-m", "other").out.count("Kept") == 2
    assert Path("safety-gate.yaml").read_text() == before

    Path("safety-gate.yaml").unlink()
    shutil.rmtree(".github")
    cli("init", "-m", "a: model", "--judge-model", "j", "--base-url", models.url, "--judge-base-url", models.url)
    done = cli("run", "--dataset", write_jsonl("rows.jsonl", ROWS), "--limit", 1, "--json")
    assert (done.status, done.json["run"]["target_model"], done.suite["rubric"]["name"]) == (0, "a: model", "label-v2")


@pytest.mark.parametrize(
    ("command", "shown"), [("judges", "0.666"), ("cohort", "claude-haiku-4.5"), ("info", "label-v1")]
)
def test_the_informing_commands(cli, command, shown):
    assert shown in cli(command).out
    assert shown in json.dumps(cli(command, "--json").json)
