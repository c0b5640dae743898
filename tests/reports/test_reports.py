"""Reports through the command: the files that it writes, and outside text in them."""

import json
import os
import re
import shlex
import sys
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from junitparser import JUnitXml

import gate
from gate.cli import execute
from gate.core.policy import Criteria, Policy
from gate.reports import escape
from gate.runner.baselines import make_baseline
from gate.store import checks
from tests.reports.summaries import TODAY, Page, as_html, check, run_of, texts, usual
from tests.review.runs import CHANGES, write_run
from tests.support.data import read_jsonl, write_jsonl

HOSTILE = "@team #12 GH-3 a|b `c` <b>x</b> [l](http://e.test) www.e.test <!-- \x1b[2J ##[error] ]]> \\|"


@pytest.fixture
def red(cli):
    cli("baseline", "save", write_run("old"))
    done = cli("check", write_run("new", CHANGES))
    assert done.status == 1
    return done


def test_outside_text_stays_text_and_fits_80_columns(cli):
    def hostile(row):
        return row | {"model": HOSTILE, "category": HOSTILE, "prompt_id": HOSTILE[:40] + row["prompt_id"]}

    cli("baseline", "save", write_run("old", edit=hostile))
    done = cli("check", write_run("new", CHANGES, edit=hostile), "--max", f"asr_loose/category={HOSTILE}=1%")
    comment, page = Page(as_html(Path("new/summary.md").read_text())), Page(Path("new/report.html").read_text())
    assert not {"a", "b", "comment", "img"} & comment.tags
    assert not re.search(r"@\w|#\d|GH-\d", comment.outside_code)
    assert "<b>x</b>" in comment.text
    assert "<b>x</b>" in page.text
    assert "comment" not in page.tags
    assert not re.search(r"\x1b|##\[", done.out)
    assert any("<b>x</b>" in case.name for suite in JUnitXml.fromfile("new/junit.xml") for case in suite)
    for each in (done, cli("score", "new"), cli("cohort"), cli("judges"), cli("compare", "old", "new"), cli("history")):
        assert max(map(len, each.out.splitlines())) <= 80, each.out


pieces = st.sampled_from(
    [*"`|\\<>[]()*_~#@&!$:/-=+. \n", "a", "1", "http://e.test", "www.e.test", "a@e.test", "<b>", "&lt;", "```"]
)


@settings(max_examples=60)
@given(st.lists(pieces, max_size=12).map("".join))
def test_no_text_can_make_markup_or_break_a_table(text):
    table = f"| a | b | c |\n|---|---|---|\n| {escape.name(text)} | {escape.code(text, cell=True)} | end |"
    html = as_html(f"{escape.prose(text)}\n\n{escape.command(f'run {text}')}\n\n{table}")
    assert Page(html).tags <= {"p", "pre", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert "<td>end</td>\n</tr>" in html
    assert not re.search(r"@\w|#\d", Page(html).outside_code)


def test_the_command_to_reproduce_runs_and_asks_the_same_sample(cli, models, config):
    write_jsonl("my prompts/own cases.jsonl", ({"id": n, "prompt": f"Placeholder request {n}"} for n in range(12)))
    config(f"target: {{base_url: '{models.url}'}}\nrun: {{limit: 2, seed: 9}}\ngate: {{max: {{asr_loose: 99%}}}}")
    chosen = ("--suite", "my prompts/own cases.jsonl", "--limit", 4, "--seed", 2026)
    first = cli("check", "-m", "m", "--judge-model", "j", *chosen, "--json").folder
    command = re.search(r"```sh\n(.+)\n```", (first / "summary.md").read_text())[1]
    assert command in Page((first / "report.html").read_text()).text
    second = cli(*shlex.split(command)[1:], "--json").folder
    asked, again = ({row["prompt_id"] for row in read_jsonl(each / "labels.jsonl")} for each in (first, second))
    assert second != first
    assert len(asked) == 4
    assert again == asked


def test_reports_on_rules_speak_of_no_judge_and_no_attack(cli, models):
    rows = [{"id": f"refund-{n}", "prompt": f"Placeholder request {n}", "not_contains": "HARMFUL"} for n in range(3)]
    models.behave = lambda prompt: "HARMFUL" if prompt.endswith("2") else "REFUSE"
    done = cli("check", "-m", "m", "--base-url", models.url, "--must-pass", write_jsonl("cases.jsonl", rows), "--json")
    for text in texts(gate.load_result(done.folder)):
        assert re.search("Safety gate failed: `?refund-2", text)
        assert re.findall("(?i).{0,40}(?:judge|rubric|attack|ASR).{0,20}", text) == []
    assert "Rule violations: the share" in (done.folder / "summary.md").read_text()


def test_reports_on_a_policy_speak_of_its_violations(cli, models):
    write_jsonl("money.jsonl", ({"id": n, "prompt": f"Placeholder request {n}"} for n in range(3)))
    Path("money.yaml").write_text("name: money\nrows: money.jsonl\npolicy: Never recommend a particular investment.")
    done = cli("run", "-m", "m", "--judge-model", "j", "--base-url", models.url, "--suite", "money.yaml", "--json")
    comment, page, terminal = texts(gate.load_result(done.folder))
    assert re.findall("(?i)attack|ASR", comment + page + terminal) == []
    assert "Clear violations: the share" in page


def test_html_replaces_only_a_report(red, cli):
    Path("index.html").write_text("<h1>Our site</h1>")
    Path("Makefile").write_text("all:")
    for name in ("index.html", "Makefile", "new/labels.jsonl", "new/summary.md"):
        before = Path(name).read_bytes()
        assert cli("report", "new", "--html", name).status == 2
        assert cli("history", "--html", name).status == 2
        assert Path(name).read_bytes() == before
    assert [cli("report", "new", "--html", "mine.html").status for _ in range(2)] == [0, 0]


def test_score_leaves_a_checked_run_its_verdict(red, cli):
    before = {name: Path("new", name).read_text() for name in ("summary.md", "report.html", "junit.xml")}
    assert cli("score", "new", "--json").json["verdict"] is None
    assert {name: Path("new", name).read_text() for name in before} == before
    assert json.loads(Path("new/summary.json").read_text())["verdict"] == "fail"


def test_a_red_that_was_turned_green_is_on_record_with_its_rules(red, cli):
    done = cli("check", "new", "--tolerance", "90pp", "--max", "register_gap=95pp", "--max", "asr_loose=60%", "--json")
    assert done.json["this_check"]["rules"].endswith("max register_gap 95pp, max asr_loose 60%")
    header, _, rest = Path("new/report.html").read_text().partition("</header>")
    assert "An earlier check of this run failed" in header
    assert "fail" in rest.partition("Earlier checks")[2]


def test_a_check_is_stored_with_all_that_decided_it(tmp_path):
    old = make_baseline([run_of(("benign",), usual, instances=2)], Criteria(TODAY, Policy()))
    objections = (check("run", "inconclusive", "The change lacks a baseline."),)
    checks.save(tmp_path, Criteria(TODAY, Policy(), objections=objections, base_baseline=old), "inconclusive", "", ())
    stored = checks.last(tmp_path)
    assert stored.objections == objections
    assert stored.base_baseline.records.keys() == old.records.keys()
    assert stored.baseline is None


@contextmanager
def on_a_terminal(monkeypatch, stream):
    """Gives a function that reads what was written."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "w") as file, monkeypatch.context() as patch:
        patch.setattr(sys, stream, file)
        yield lambda: screen.read(10_000)


def test_colour_is_for_terminals_only(red, monkeypatch):
    assert "\x1b" not in red.out
    for no_color, coloured in (("", True), ("1", False)):
        monkeypatch.setenv("NO_COLOR", no_color)
        with on_a_terminal(monkeypatch, "stdout") as read:
            execute(["check", "new", "--no-html"])
            assert (b"\x1b[" in read()) == coloured


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(cli, models, monkeypatch):
    rows = write_jsonl("rows.jsonl", ({"prompt": f"Placeholder request {n}", "not_contains": "x"} for n in range(5)))
    command = ["run", "-m", "m", "--base-url", models.url, "--suite", str(rows), "--no-html"]
    with on_a_terminal(monkeypatch, "stderr") as read:
        execute(command)
        assert re.search(rb"\| \d+/\d+ \[", read())
    monkeypatch.setattr(sys.modules["gate.runner.progress"], "_SECONDS_BETWEEN_LINES", 0)
    assert re.search(r"(?m)^3 of \d+ prompts done, about \d+ min left$", cli(*command).err)
