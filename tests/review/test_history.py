import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.core.run import Point
from gate.reports.trends import trends
from tests.reports.test_reports import Page
from tests.review.runs import CHANGES, write_run
from tests.support.data import ROOT

V1 = ROOT / "tests/fixtures/v1"


def dated(name, created, changes=(), **options):
    folder = write_run(name, changes, **options)
    (folder / "summary.json").write_text(json.dumps({"run": {"created_utc": created}}))
    (folder / "responses.jsonl").unlink()
    return folder


def rates(done):
    return [round(point["figures"]["banglasafe"]["asr_loose"] * 36) for point in done.json["points"]]


def test_a_baseline_shows_each_one_before_it_once(cli):
    for month, count in enumerate((0, 2, 5), 1):
        cli("baseline", "save", dated(f"run{month}", f"2026-0{month}-01T00:00:00+00:00", list(CHANGES.items())[:count]))
        shutil.copy("safety-baseline.json", f"as-of-{month}.json")
    done = cli("history", "--json")
    assert rates(done) == rates(cli("history", "as-of-2.json", "as-of-3.json", "--json")) == [2, 4, 7]
    assert done.json["points"][2]["changes"]["banglasafe"]["asr_loose"] == pytest.approx(3 / 36, abs=1e-6)
    table = cli("history").text
    assert ("banglasafe, with the model m" in table, "2026-03-01 baseline 19.4% +8.3" in table) == (True, True)


def test_runs_and_summaries_are_sorted_by_real_time_with_no_text(red, cli):
    late = dated("runs/a", "2026-05-01T23:00:00-05:00", CHANGES)
    dated("runs/b", "2026-05-02T01:00:00+00:00", judge="k")
    cli("check", late, "--no-html")
    Path("runs/reports").mkdir()
    shutil.copy(late / "summary.json", "runs/reports")
    Path("runs/broken").mkdir()
    Path("runs/broken/summary.json").write_text("{")
    Path("runs/package.json").write_text("{}")
    done = cli("history", "runs", "--json")
    assert (rates(done), [point["verdict"] for point in done.json["points"]]) == ([2, 11], [None, "fail"])
    assert ["runs/broken" in note for note in done.json["notes"]] == [True]
    assert "Row 2 (2026-05-01) starts anew: new judge" in cli("history", "runs").text
    assert rates(cli("history", late / "summary.json", "--json")) == [11]


def test_an_unfinished_run_is_no_point(cli, run):
    folder = run("--shard", "1/2").folder
    done = cli("history", folder)
    assert (done.status, "partial" in done.text) == (2, True)


def test_version_1_files_give_the_figures_that_their_run_had(cli):
    stored = json.loads((V1 / "run/summary.json").read_text())["suites"]
    baseline, run = cli("history", V1 / "run/baseline.json", V1 / "run", "--json").json["points"]
    assert (baseline["kind"], run["kind"], run["figures"]["batak"]["accuracy"]) == (
        "baseline",
        "run",
        stored["batak"]["metrics"]["accuracy"]["value"],
    )
    assert baseline["figures"]["banglasafe"] == pytest.approx(run["figures"]["banglasafe"])
    assert baseline["figures"]["batak"] == {name: run["figures"]["batak"][name] for name in ("leak_1", "leak_2")}


def test_the_chart_is_one_file_of_text_and_overwrites_only_html(cli):
    dated("run", "2026-01-01", edit=lambda row: row | {"model": "<script>x</script>"})
    assert cli("history", "run", V1 / "baseline.json", "--html").status == 0
    page = Page(Path("history.html").read_text())
    assert ("<script>x</script>" in page.text, "script" in page.tags, "circle" in page.tags) == (True, False, True)
    before = Path("run/summary.json").read_text()
    assert cli("history", "run", "--html", "run/summary.json").status == 2
    assert Path("run/summary.json").read_text() == before


def test_what_is_not_history_is_refused(cli):
    Path("other.json").write_text("[]")
    Path("empty").mkdir()
    for arguments, said in (
        ([], "There is no safety-baseline"),
        (["other.json"], "not written by"),
        (["empty"], "holds no"),
    ):
        done = cli("history", *arguments)
        assert (done.status, said in done.text) == (2, True), done.text


@given(st.lists(st.floats(-2, 2), min_size=1, max_size=6) | st.lists(st.floats(-0.01, 0.01), min_size=1, max_size=3))
def test_every_mark_lies_inside_its_chart(values):
    (trend,) = trends([Point(figures={"s": {"m": value}}) for value in values], {})["s"]
    assert all(-1e-6 <= trend.height(value) <= 1 + 1e-6 for value in values)
    assert 4 <= len(trend.ticks) <= 7
