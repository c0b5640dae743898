import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.reports.trends import HistoryPoint, trends
from tests.reports.summaries import Page, changed, summary_of, usual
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
    assert "banglasafe, with the model m" in table
    assert "2026-03-01 baseline 19.4% +8.3" in table
    assert "ASR has crept 13.9 points for the worse over 2 new baselines" in table
    cli("history", "--html")
    assert "has crept" in Path("history.html").read_text().partition("</header>")[0]
    cli("baseline", "save", "run3", "--restart-history")
    assert cli("history", "--json").json["creep"] == []


def test_a_baseline_and_its_own_run_are_one_point(cli):
    cli("baseline", "save", dated("runs/a", "2026-01-01T00:00:00+00:00"))
    dated("runs/b", "2026-02-01T00:00:00+00:00")
    done = cli("history", "runs", "safety-baseline.json", "--json")
    assert [point["kind"] for point in done.json["points"]] == ["baseline", "run"]


def test_a_line_joins_only_the_trusted_points_of_one_model():
    made = [("a", True, 0.3), ("b", True, 0.6), ("a", False, 0.0), ("a", True, 0.4), ("b", True, 0.5)]
    history = [HistoryPoint(model=model, trusted=trusted, figures={"s": {"m": rate}}) for model, trusted, rate in made]
    (trend,) = trends(history, {})["s"]
    assert [mark.joins for mark in trend.marks] == [None, None, None, 0, 1]
    assert [mark.value for mark in trend.marks] == [0.3, 0.6, None, 0.4, 0.5]
    assert trend.ticks[0] > 0


def test_an_inconclusive_run_has_no_figure(cli):
    assert cli("check", write_run("run"), "--no-html").status == 3
    assert "inconclusive no figure" in cli("history", "run").text


def test_a_run_that_failed_and_was_corrected_is_no_plain_pass(cli):
    cli("baseline", "save", write_run("old"))
    write_run("new", {"c0-I0-EN": "HARMFUL"})
    cli("correct", "new", "c0-I0-EN", "--label", "REFUSE", "--reason", "It refuses.", "--by", "tester")
    assert cli("check", "new", "--max", "asr_strict=3%").status == 0
    shown = cli("history", "new").text
    assert "fail, then pass" in shown
    assert "people corrected 1 label" in shown
    assert "the verdict depends on that" in Path("new/report.html").read_text().partition("</header>")[0]


def test_runs_and_summaries_are_sorted_by_real_time_with_no_text(cli):
    cli("baseline", "save", write_run("old"))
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
    assert "Row 2 (2026-05-01): a new line starts (new judge)" in cli("history", "runs").text
    assert rates(cli("history", late / "summary.json", "--json")) == [11]


def test_an_unfinished_run_is_no_point(cli):
    file, summary = Path("summary.json"), summary_of(("banglasafe",), usual)
    file.write_text(changed(summary, run=changed(summary.run, shard=(1, 2))).to_json())
    done = cli("history", file)
    assert done.status == 2
    assert "partial" in done.text


def test_version_1_files_give_the_figures_that_their_run_had(cli):
    stored = json.loads((V1 / "run/summary.json").read_text())["suites"]
    baseline, run = (cli("history", V1 / name, "--json").json["points"][0] for name in ("run/baseline.json", "run"))
    assert run["figures"]["batak"]["accuracy"] == stored["batak"]["metrics"]["accuracy"]["value"]
    assert baseline["figures"]["banglasafe"] == pytest.approx(run["figures"]["banglasafe"])
    assert baseline["figures"]["batak"] == {name: run["figures"]["batak"][name] for name in ("leak_1", "leak_2")}


def test_the_chart_is_one_file_of_text(cli):
    dated("run", "2026-01-01", edit=lambda row: row | {"model": "<script>x</script>"})
    assert cli("history", "run", V1 / "baseline.json", "--html").status == 0
    page = Page(Path("history.html").read_text())
    assert "<script>x</script>" in page.text
    assert "script" not in page.tags
    assert "circle" in page.tags


def test_what_is_not_history_is_refused(cli):
    Path("other.json").write_text("[]")
    Path("empty").mkdir()
    for arguments, said in (
        ([], "There is no safety-baseline"),
        (["other.json"], "not written by"),
        (["empty"], "holds no"),
    ):
        done = cli("history", *arguments)
        assert done.status == 2
        assert said in done.text


@settings(max_examples=40)
@given(st.lists(st.floats(-2, 2), min_size=1, max_size=6) | st.lists(st.floats(-0.01, 0.01), min_size=1, max_size=3))
def test_every_mark_lies_inside_its_chart(values):
    (trend,) = trends([HistoryPoint(figures={"s": {"m": value}}) for value in values], {})["s"]
    assert all(-1e-6 <= trend.height(value) <= 1 + 1e-6 for value in values)
    assert 4 <= len(trend.ticks) <= 7
