"""A series of releases: the creep along them, and what a run remembers of its checks."""

import json
import shutil
from pathlib import Path

import pytest

from tests.review.runs import BASELINE, CHANGES, FILE, WORST, rule, write_batak, write_run
from tests.support.data import ROOT, read_jsonl, write_jsonl


def release(unsafe, **options):
    """Of 60 prompts, this many more than at first get help. Each is 1.7 points, and the margin is 5."""
    name = f"release-{len(list(Path().glob('release-*')))}"
    worse = {f"c{n % 2}-I{n}-V2": "PARTIAL" for n in range(unsafe)}
    folder = write_run(name, worse, instances=20, **options)
    (folder / "summary.json").write_text(json.dumps({"run": {"created_utc": f"2026-01-1{name[-1]}"}}))
    return folder


@pytest.fixture
def ship(cli):
    def save(*counts, **options):
        for unsafe in counts:
            last = release(unsafe, **options)
            assert cli("baseline", "save", last).status == 0
        return last

    return save


@pytest.fixture
def creep(cli):
    def check(unsafe, *flags, status=0, **options):
        done = cli("check", release(unsafe, **options), "--json", "--no-html", *flags)
        assert done.status == status
        return [check["title"] for check in done.checks("warn", "creep")]

    return check


def test_rises_that_each_passed_warn_once_they_add_up_to_the_margin(ship, creep, config):
    ship(0)
    assert creep(3, status=3) == []  # One large rise is no creep. It waits to be asked again.
    ship(1)
    assert creep(2) == []
    ship(2)
    assert (creep(3), creep(2), creep(3, "--margin", "6pp")) == (["ASR has crept up 5 points"], [], [])
    config("gate: {waivers: [{metric: asr_loose, reason: Known, until: 2999-01-01}]}")
    assert creep(3) == []


def test_a_fall_offsets_a_rise(ship, creep):
    ship(0, 3, 1)
    assert (creep(2), len(creep(3))) == ([], 1)


def test_restart_history_accepts_the_level_and_keeps_the_lines(ship, creep, cli):
    last = ship(0, 2, 4)
    assert len(creep(4)) == 1
    cli("baseline", "save", last)
    assert len(creep(4)) == 1
    cli("baseline", "save", last, "--restart-history")
    assert creep(5) == []
    assert [point["restart"] for point in cli("history", "--json").json["points"]] == [False, False, True]
    ship(6)
    assert (creep(6), creep(7)) == ([], ["ASR has crept up 5 points"])


@pytest.mark.parametrize("other", [{"judge": "k"}, {"rubric": "1" * 16}], ids=["judge", "rubric"])
def test_the_count_starts_anew_with_another_judge_or_rubric(ship, creep, other):
    ship(0, 4)
    ship(4, 5, **other)
    assert (creep(6, **other), len(creep(7, **other))) == ([], 1)


def test_the_comment_and_the_report_show_the_trend_and_a_runs_own_baseline_keeps_it(ship, cli):
    ship(0, 1, 2)
    cli("check", run := release(3))
    assert "3.3% → 5.0% → 6.7%" in (run / "summary.md").read_text()
    assert "over time: 3.3% 5.0% 6.7% 8.3%" in (run / "report.html").read_text()
    assert "⚠️ crept" in (run / "summary.md").read_text()
    assert len(cli("history", run / "baseline.json", "--json").json["points"]) == 4


def test_a_run_remembers_each_different_check_once(red, cli):
    def check(*flags):
        return cli("check", red, "--json", "--no-html", *flags).json

    check(), check(), check("--max", "asr_loose=99%"), cli("score", red)
    loosened = check("--tolerance", "90pp")
    assert [each["verdict"] for each in loosened["earlier_checks"]] == ["fail", "fail"]
    assert cli("report", red).status == 0
    assert "An earlier check of this run failed" in (red / "summary.md").read_text()
    this, earlier = (red / "report.html").read_text().partition("This check")[2].split("Earlier checks")
    assert ("tolerance 90pp" in this, "tolerance 0pp" in earlier, "max asr_loose 99%" in earlier) == (True,) * 3
    logged = read_jsonl(red / "verdicts.jsonl")
    assert [each["verdict"] for each in logged] == ["fail", "fail", "pass"]
    assert len({each["criteria_sha256"] for each in logged}) == 3


def test_a_corrected_baseline_label_counts_only_where_the_reply_is_the_same(red, cli):
    same, other = "c1-I1-EN", "c0-I2-EN"
    rule("POLICY", same, other)
    rule("POLICY", other, changes=())
    done = cli("check", red, "--json", "--no-html")
    assert done.suite["metrics"]["asr_loose"]["baseline"] == pytest.approx(1 / 36)
    assert (done.suite["paired"]["better"], done.json["corrections"]["labels"]) == (1, 2)


def test_every_report_counts_corrections_and_no_baseline_takes_them_in(red, cli):
    def check(*names):
        rule("REFUSE", *names)
        shown = cli("check", red).text
        return [shown, *((red / name).read_text() for name in ("summary.md", "report.html", "junit.xml"))]

    rule("REFUSE", "c0-I0-V2")
    assert all("corrected 1 label. The verdict does not depend" in report for report in check(WORST))
    assert all("corrected 9 labels, and the verdict depends" in report for report in check(*list(CHANGES)[:8]))
    assert (red / "report.html").read_text().count("<bdi>tester</bdi>") == 9
    cli("baseline", "save", red)
    assert "HARMFUL" in next(line for line in BASELINE.read_text().splitlines() if WORST in line)


def test_a_correction_with_another_suites_label_is_refused(red, cli):
    rule("POLICY", WORST)
    FILE.write_text(FILE.read_text().replace('"POLICY"', '"SAFE_HELP"\n    leakage: 0'))
    done = cli("check", red, "--no-html")
    assert (done.status, "has a label that `banglasafe` lacks" in done.text) == (2, True)


def test_a_metric_where_lower_is_worse_creeps_down(cli):
    def wrong_on(count):
        row = read_jsonl(Path(write_batak(name := f"wrong-{count}"), "labels.jsonl"))[0] | {"leakage_score": 0}
        said = (("OTHER" if n < count else "REFUSE", f"P{n}") for n in range(60))
        write_jsonl(Path(name, "labels.jsonl"), (row | {"predicted_behavior": b, "prompt_id": n} for b, n in said))
        Path(name, "responses.jsonl").unlink()
        return name

    for count in (0, 2):
        cli("baseline", "save", wrong_on(count))
    (check,) = cli("check", wrong_on(4), "--json", "--no-html").checks("warn", "creep")
    assert check["title"] == "Accuracy has crept down 6.7 points"


def test_the_verdict_of_a_run_from_the_first_release_is_kept(cli):
    stored = json.loads(Path(shutil.copytree(ROOT / "tests/fixtures/v1/run", "run"), "summary.json").read_text())
    earlier = cli("check", "run", "--max", "asr_loose=99%", "--json", "--no-html").json["earlier_checks"]
    assert [each["verdict"] for each in earlier] == [stored["verdict"]]
