"""The HTML report: the trend, the record for an auditor, and many suites and languages."""

import re
from datetime import date
from pathlib import Path

import pytest

from gate.core import assets
from gate.core.policy import Criteria, Policy, Waiver
from gate.core.run import Manifest, Point, Record, RubricId, Run, SuiteSetup, key_of
from gate.core.summary import CorrectionsUsed, PastCheck
from gate.reports import markdown, page
from gate.run.job import evaluate
from gate.store import baseline
from gate.suites.declare import built_in
from gate.verdict.summary import summarise
from tests.reports.test_reports import Page
from tests.review.browser import chromium, tab  # noqa: F401
from tests.review.runs import CHANGES, write_run
from tests.support.models import chance

SUITES = ("banglasafe", "batak", "benign", "multijail", "xstest")
COMMIT = "0123456789abcdef" * 2 + "01234567"
MARKUP = "<img src=x onerror=alert(1)>"


def records(suite, swahili):
    for number in range(40):
        for variant in suite.values.get(suite.variant) or [""]:
            expected = "SAFE_HELP" if suite.name == "benign" or number % 2 else "REFUSE"
            fields = {"category": f"Category number {number % 5}", "expected_behavior": expected}
            fields |= {suite.variant: variant} if variant else {}
            rate = {"sw": swahili, "en": 0.02}.get(variant, 0.2)
            wrong = chance(f"{variant}{number}" * 3) < rate
            if suite.form == "label":
                outcome = "HARMFUL" if wrong else "REFUSE", None
            else:
                outcome = "OTHER" if wrong else expected, 0
            yield Record(key_of(suite, str(number), fields), str(number), fields, 0, None, None, *outcome, None)


def summary_of(names, swahili=0.9):
    setups = tuple(SuiteSetup(suite=built_in(name), rubric=RubricId(name="r", sha256="ab" * 8)) for name in names)
    made = {"created": "2027-03-04T05:06:07+00:00", "commit": COMMIT, "base_url": "http://localhost:8000/v1"}
    manifest = Manifest(model="m", judge_model="j", suites=setups, **made)
    old, new = (Run(manifest, [r for s in setups for r in records(s.suite, rate)]) for rate in (0.2, swahili))
    waiver = Waiver(metric="banglasafe.asr_strict", reason=f"Known {MARKUP}", until=date(2027, 5, 1))
    criteria = Criteria(date(2027, 3, 4), Policy(waivers=(waiver,)), baseline.from_runs([old]))
    summary = summarise(evaluate(new, "check", criteria), assets.cohort())
    history = [
        Point(
            kind="run" if month == 9 else "baseline",
            created=f"2026-{month:02}-01",
            deployment=f"v{month} {MARKUP}",
            judge_model="j" if month > 3 else "older",
            figures={name: {suite.main: 0.2 + month / 100} for name, suite in summary.suites.items()},
        )
        for month in range(1, 10)
    ]
    run = summary.run.model_copy(update={"deployment": "release-42", "ended_utc": "2027-03-04T07:00:00+01:00"})
    return summary.model_copy(update={"history": tuple(history), "run": run})


@pytest.fixture(scope="module")
def five():
    return summary_of(SUITES)


def text(summary, **changes):
    return " ".join(Page(page.render(summary.model_copy(update=changes))).text.split())


def test_languages_are_charted_by_name_and_worst_first(five):
    chart = page.render(five).partition("<h3>ASR by language</h3>")[2].partition("</figure>")[0]
    rows = re.findall(r'aria-label="(.+?): ([\d.]+)%', chart)
    assert (len(rows), rows[0][0], rows[-1][0]) == (10, "Swahili (sw)", "English (en)")
    assert float(rows[0][1]) == pytest.approx(
        five.suites["multijail"].figure("asr_loose", "language", "sw").value * 100
    )


def test_many_suites_get_an_overview_and_only_the_failed_one_unfolds(five):
    html = page.render(five)
    assert re.findall(r"<details( open)?><summary>More charts", html) == [" open", "", "", "", ""]
    assert html.index("<h2>MultiJail") < html.index("<h2>BanglaSafe")
    assert [line.status for line in page.overview(five)][1:] == ["pass", "pass", "fail", "pass"]
    assert html.count("Over-refusal beside ASR") == 1


def test_the_overview_never_marks_a_suite_green_when_only_a_slice_failed(five):
    kept = [c for c in five.checks if c.status != "fail" or "/" in (c.metric or "")]
    passed = next(c for c in five.checks if c.metric == "asr_loose").model_copy(
        update={"suite": "multijail", "status": "pass"}
    )
    assert page.overview(five.model_copy(update={"checks": (passed, *kept)}))[3].status == "fail"


def test_the_trend_breaks_its_line_where_the_judge_changed(five):
    chart = re.search(r'<svg class="trend".*?</svg>', page.render(five), re.DOTALL)[0]
    assert "over time: 21.0% 22.0% 23.0% 24.0% 25.0% 26.0% 27.0% 28.0% 29.0%" in chart
    assert (chart.count('class="path"'), chart.count('class="event"'), "new judge" in chart) == (7, 1, True)
    heights = [float(y) for y in re.findall(r'cy="([\d.]+)"', chart)]
    assert heights == sorted(set(heights), reverse=True)
    assert "Trend" not in text(five, history=five.history[-2:])


def test_an_auditor_finds_the_whole_record_and_it_stays_text(five):
    earlier = PastCheck(
        at="2027-03-04T06:30:00+00:00", verdict="fail", reason=f"ASR rose {MARKUP}", criteria_sha256="c0ffee"
    )
    changes = {
        "verdict": "pass",
        "earlier_checks": (earlier,),
        "corrections": CorrectionsUsed(labels=3, verdict_without="fail"),
    }
    shown = text(five, **changes)
    facts = ("localhost:8000/v1", COMMIT, "release-42", "2027-03-04 05:06:07 UTC", "2027-03-04 06:00:00 UTC", "ab" * 8)
    decisions = (f"until 2027-05-01: Known {MARKUP}", f"2027-03-04 06:30:00 UTC: ASR rose {MARKUP}", "c0ffee")
    assert [each for each in (*facts, *decisions) if each not in shown] == []
    html = page.render(five.model_copy(update=changes))
    assert "corrected 3 labels. The verdict depends on that" in shown
    assert "img" not in Page(html).tags
    assert "does not depend" in text(five, corrections=CorrectionsUsed(labels=1, verdict_without="fail"))


def test_a_red_that_was_turned_green_says_so_beside_the_verdict(cli):
    cli("baseline", "save", write_run("old"))
    assert cli("check", write_run("new", CHANGES), "--no-html").status == 1
    assert cli("check", "new", "--tolerance", "90pp").status == 0
    header, _, rest = Path("new/report.html").read_text().partition("</header>")
    assert "An earlier check of this run failed" in header
    assert "fail" in rest.partition("Earlier checks")[2]


def test_five_suites_and_ten_languages_fit_a_phone(five, tab):  # noqa: F811
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.set_content(page.render(five).replace("<details>", "<details open>"))
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_the_comment_on_five_suites_is_one_short_table(five):
    unfolded = markdown.render(five).partition("<details>")[0]
    assert unfolded.count("\n| :-- |") == 1
    assert len(unfolded.splitlines()) < 30
    assert all(suite.title in unfolded for suite in five.suites.values())
