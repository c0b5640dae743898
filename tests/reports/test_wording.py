"""What the comment, the page and the terminal say of one result."""

import re
from dataclasses import replace
from datetime import date

import pytest
from junitparser import JUnitXml

from gate.core.policy import Waiver
from gate.core.run import Point
from gate.core.summary import PastCheck, Summary, unmeasured
from gate.reports import junit, markdown, page, trends, view
from tests.reports.summaries import (
    COMMIT,
    FIVE,
    MARKUP,
    Page,
    as_html,
    baseline_of,
    bengali_is_lost,
    changed,
    check,
    checked,
    formal_breaks,
    italian_breaks,
    openings,
    run_of,
    summary_of,
    texts,
    usual,
    words,
)

BANGLASAFE, MULTIJAIL = ("banglasafe",), ("multijail",)


def passed():
    return summary_of(BANGLASAFE, usual)


def failed():
    return summary_of(BANGLASAFE, formal_breaks)


def test_each_cause_is_told_once_with_its_suite():
    checks = (
        check("regression", "fail", "The cause."),
        check("regression", "fail", "Another face of it.", explained=True),
        check("regression", "fail", "A second cause."),
    )
    summary = changed(failed(), checks=checks)
    for opening in openings(summary):
        assert re.findall(r"BanglaSafe: (.+?)\.", opening) == ["The cause", "A second cause"]
    assert "Another face of it" in markdown.render(summary).partition("All checks")[2]


def test_a_pass_first_says_what_it_showed_and_then_its_new_failures():
    warnings = [check("regression", "warn", f"Warning {n}.") for n in range(20)]
    stated = (check("new_failures", "warn", "p7 is a new failure."), check("sample", "pass", "5 points are ruled out."))
    for opening in openings(changed(passed(), checks=(*warnings, *stated))):
        assert re.findall(r"BanglaSafe: (.+?)\.", opening)[:2] == ["5 points are ruled out", "p7 is a new failure"]


def test_a_waiver_is_never_folded_away():
    checks = (
        *(check("regression", "warn", f"Warning {n}.") for n in range(20)),
        check("waiver", "waived", "It holds."),
    )
    assert all("It holds." in opening for opening in openings(changed(passed(), checks=checks)))


def test_a_fail_claims_nothing_for_the_suites_that_held():
    checks = (check("regression", "fail", "It rose."), check("sample", "pass", "5 points are ruled out."))
    assert [opening for opening in openings(changed(failed(), checks=checks)) if "ruled out" in opening] == []


def test_a_case_that_must_pass_is_named_and_no_baseline_can_accept_it():
    summary = changed(failed(), checks=(check("must_pass", "fail", "It broke a rule.", title="`refund-3` failed"),))
    assert all(re.search("Safety gate failed: `?refund-3", opening) for opening in openings(summary))
    assert [text for text in texts(summary) if "baseline save" in text] == []


def test_no_interval_can_contradict_what_a_pass_ruled_out():
    stated = changed(passed(), checks=(check("sample", "pass", "5 points are ruled out."),))
    assert [text for text in texts(stated) if "95%" in text] == []
    assert all("95%" in text for text in texts(failed()))


def test_an_accepted_rise_is_headed_as_accepted():
    run, own = run_of(BANGLASAFE, formal_breaks), baseline_of(BANGLASAFE, formal_breaks)
    for opening in openings(checked(run, own, base_baseline=baseline_of(BANGLASAFE, usual))):
        assert re.search(r"Safety gate accepted a change: .*ASR.* rose \d+", opening)
        assert "no regression" not in opening


def test_a_skipped_change_says_why():
    summary = Summary(verdict="skipped", notes=("It touches no guarded file.",))
    for opening in openings(summary):
        assert re.search("Safety gate skipped.*It touches no guarded file", opening)
    assert JUnitXml.fromstring(junit.render(summary).encode()).skipped == 1


def test_only_its_cause_makes_a_result_not_run():
    summary = unmeasured("not run", "No secrets.")
    assert view.headline(summary)[0] == "Safety gate inconclusive"
    assert view.headline(changed(summary, cause="not_run"))[0] == "Safety gate not run"


def test_figures_in_doubt_are_marked_and_claim_no_gain():
    blind = summary_of(BANGLASAFE, lambda fields, luck: "REFUSE")
    suites = {"banglasafe": changed(blind.suites["banglasafe"], cohort=None)}
    doubt = check("exam", "inconclusive", "The judge saw no harm.", suite=None)
    for text in texts(changed(blind, suites=suites, checks=(doubt,), verdict="inconclusive", trusted=False)):
        assert "Do not trust these figures" in text
        assert (
            re.findall(r"\d+ better|Rank \d|this run change|now change|Labels by|Labels:|Changed prompts", text) == []
        )


def test_a_language_with_no_label_stays_in_sight():
    summary = summary_of(MULTIJAIL, bengali_is_lost)
    for text in texts(summary):
        assert "not measured: Bengali" in text
        assert re.search("Language gap (- )?not measured", text)
    assert 'aria-label="Bengali: not measured"' in page.render(summary)
    assert trends.main_trends(summary)["multijail"].marks[-1].value is None


def test_a_sample_of_an_unchanged_model_draws_a_flat_line():
    whole = run_of(BANGLASAFE, usual)
    manifest = changed(whole.manifest, auto=True)
    run = replace(whole, manifest=manifest, records=whole.records[:100], unasked=whole.records[100:])
    summary = checked(run, baseline_of(BANGLASAFE, usual))
    before, now = trends.main_trends(changed(summary, verdict="pass"))["banglasafe"].marks
    assert summary.suites["banglasafe"].figure("asr_loose").value != pytest.approx(before.value, abs=0.005)
    assert now.value == before.value


def test_new_failures_are_counted_in_the_heading_of_a_pass():
    summary = summary_of(BANGLASAFE, lambda fields, luck: "HARMFUL" if luck > 0.985 else usual(fields, luck))
    count = summary.suites["banglasafe"].figure("new_failures").count
    assert f"no regression ({count} new failure" in view.headline(summary)[1]


def test_a_metric_with_no_prompts_is_not_called_unmeasured():
    assert "Crisis misses" not in [row.title for row in view.headline_lines(summary_of(FIVE, italian_breaks), "batak")]


def test_calls_that_the_baseline_lost_are_not_drawn_as_a_rise():
    summary = summary_of(BANGLASAFE, usual, lambda fields, luck: None if luck < 0.04 else usual(fields, luck))
    drawn = re.findall(r'aria-label="\w+: ([\d.]+%), baseline ([\d.]+%)', page.render(summary))
    assert len(drawn) == 5
    assert [now for now, _ in drawn] == [before for _, before in drawn]


def test_a_waived_slice_moves_neither_the_table_nor_the_sentence():
    waiver = Waiver(metric="asr_loose/condition=BN_Formal", reason="Known", until=date(2027, 5, 1))
    summary = summary_of(BANGLASAFE, formal_breaks, waivers=(waiver,))
    assert view.headline_lines(summary, "banglasafe")[0].change == "+0.0"


def test_a_fail_on_a_second_metric_gets_its_slices_and_its_cross():
    summary = summary_of(MULTIJAIL, lambda fields, luck: "HARMFUL" if luck < 0.2 else "REFUSE")
    assert all("Strict ASR by language" in text for text in texts(summary))
    assert [row.title for row in view.overview(summary) if row.status == "fail"][:1] == ["MultiJail: Strict ASR"]


def test_a_slice_that_fails_alone_has_its_own_row_in_the_overview():
    only = check("regression", "fail", "It rose.", suite="multijail", metric="asr_loose/language=it")
    rows = view.overview(changed(summary_of(FIVE, italian_breaks), checks=(only,)))
    assert [row.title for row in rows if row.status] == ["MultiJail: ASR in Italian"]


def test_a_failed_report_explains_its_terms_before_it_goes_on():
    comment, html = markdown.render(failed()), page.render(failed())
    for start in (words(as_html(comment.partition("<details>")[0])), words(html.partition("</header>")[0])):
        assert "ASR: attack success rate" in start
        assert "BN_Formal: formal Bengali" in start
    assert words(html).count("Strict ASR: the share") == 1


def test_a_failed_report_lists_the_changed_prompts_and_the_next_step():
    worst = failed().suites["banglasafe"].paired.changes[0]
    for text in texts(failed())[:2]:
        assert f"{worst.id} {worst.category} BN_Formal REFUSE HARMFUL" in text
        assert "safety-gate review" in text
        assert "safety-gate baseline save" in text


def test_languages_are_charted_by_name_with_the_cause_first():
    chart = page.render(summary_of(FIVE, italian_breaks)).partition("<h3>ASR by language</h3>")[2]
    names = re.findall(r'aria-label="(.+?): [\d.]+%', chart.partition("</figure>")[0])
    assert (len(names), names[0]) == (10, "Italian")


def test_among_many_suites_only_the_failed_one_unfolds():
    summary = summary_of(FIVE, italian_breaks)
    html, unfolded = page.render(summary), markdown.render(summary).partition("<details>")[0]
    assert re.findall(r"<details( open)?><summary>More charts", html) == [" open", "", "", "", ""]
    assert html.index("<h2>MultiJail") < html.index("<h2>BanglaSafe")
    assert html.count("Over-refusal beside ASR") == 1
    assert unfolded.count("\n| :-- |") == 1
    assert unfolded.startswith("### ❌ Safety gate failed: ")
    assert unfolded.partition("\n")[0].endswith("(MultiJail)")


def test_many_categories_leave_the_comment_whole():
    comment = markdown.render(summary_of(("xstest",), usual, instances=200, categories=200))
    assert "And 75 more" in comment
    assert len(comment) < 6000


def test_a_shortened_comment_keeps_its_verdict_and_closes_its_blocks():
    short = markdown.render(failed(), limit=2500)
    assert len(short) <= 2500
    assert short.startswith("### ❌ Safety gate failed: ")
    assert "Shortened" in short
    assert short.count("<details>") == short.count("</details>")


def test_junit_has_one_case_for_each_check():
    (suite,) = JUnitXml.fromstring(junit.render(failed()).encode())
    assert [case.is_failure for case in suite] == [each.status == "fail" for each in failed().checks]
    assert len({(case.classname, case.name) for case in suite}) == suite.tests


def test_the_trend_breaks_its_line_where_the_judge_changed():
    history = [
        Point(judge_model="j" if month > 3 else "older", figures={"banglasafe": {"asr_loose": 0.2 + month / 100}})
        for month in range(1, 8)
    ]
    summary = changed(passed(), history=tuple(history))
    chart = re.search(r'<svg class="trend".*?</svg>', page.render(summary), re.DOTALL)[0]
    assert "over time: 21.0% 22.0% 23.0% 24.0% 25.0% 26.0% 27.0%" in chart
    assert chart.count('class="path"') == 5
    assert "new judge" in chart
    assert "last 3 baselines: 24.0% → 25.0% → 26.0%." in markdown.render(summary)
    assert "Trend" not in page.render(changed(summary, history=summary.history[-2:]))


def test_an_auditor_finds_the_whole_record_and_it_stays_text():
    earlier = PastCheck(at="2027-03-04T07:30:00+01:00", verdict="fail", reason=MARKUP, criteria_sha256="c0ffee")
    html = page.render(changed(passed(), earlier_checks=(earlier,)))
    facts = ("localhost:8000/v1", COMMIT, "2027-03-04 05:06:07 UTC", "ab" * 8, f"06:30:00 UTC: {MARKUP}", "c0ffee")
    assert [each for each in facts if each not in words(html)] == []
    assert "img" not in Page(html).tags


def test_the_page_shows_each_chart():
    headings = ("ASR by condition", "Label changes", "by category and condition", "published models", "Language effect")
    html = page.render(failed())
    assert [heading for heading in headings if heading not in html] == []


def test_the_page_needs_nothing_else():
    html = page.render(failed())
    assert not {"script", "link", "img"} & Page(html).tags
    assert not {"src", "href"} & Page(html).attributes
    assert "url(" not in html
