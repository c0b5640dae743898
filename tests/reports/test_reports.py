"""Reports, read back as their readers would."""

import os
import re
import shutil
import subprocess
import termios
from html.parser import HTMLParser
from pathlib import Path

import pytest
from cmarkgfm import github_flavored_markdown_to_html
from cmarkgfm.cmark import Options
from hypothesis import given
from hypothesis import strategies as st
from junitparser import JUnitXml

import gate
from gate.reports import escape, markdown
from tests.support.data import ROWS, labels_folder
from tests.support.models import usual, worse

HOSTILE = "@team #12 GH-3 a|b `c` <b>x</b> [l](http://e.test) www.e.test <!-- \x1b[2J ##[error] ]]> \\|"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text, self.outside_code, self.rows = set(), set(), "", "", []
        self._code = False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}
        self._code = tag == "code"

    def handle_endtag(self, tag):
        self._code = False

    def handle_comment(self, data):
        self.tags.add("comment")

    def handle_data(self, data):
        self.text += data
        self.outside_code += " " if self._code else data


def rendered(text):
    return Page(github_flavored_markdown_to_html(text, Options.CMARK_OPT_UNSAFE))


@pytest.fixture
def hostile(cli):
    rows = [
        row | {"category": HOSTILE, "prompt_id": HOSTILE[:40] + row["prompt_id"]} if row["category"] == "hundi" else row
        for row in ROWS
    ]
    cli("baseline", "save", labels_folder("base", rows=rows, model=HOSTILE))
    labels_folder(
        "now", lambda row: "HARMFUL" if row["category"] == HOSTILE else usual(row["prompt_text"]), rows, model=HOSTILE
    )
    return cli("check", "now")


def test_outside_text_stays_text_everywhere(hostile):
    comment = rendered(Path("now/summary.md").read_text())
    assert not {"a", "b", "comment", "img"} & comment.tags
    assert not re.search(r"@\w|#\d|GH-\d", comment.outside_code)
    assert "<b>x</b>" in comment.text
    page = Page(Path("now/report.html").read_text())
    assert "<b>x</b>" in page.text
    assert "comment" not in page.tags
    assert "\x1b" not in hostile.out
    assert "##[" not in hostile.out
    assert any("<b>x</b>" in case.name for suite in JUnitXml.fromfile("now/junit.xml") for case in suite)


pieces = st.sampled_from(
    [*"`|\\<>[]()*_~#@&!$:/-=+. \n", "a", "1", "http://e.test", "www.e.test", "a@e.test", "<b>", "&lt;", "```"]
)


@given(st.lists(pieces, max_size=12).map("".join))
def test_no_text_can_make_markup_or_break_a_table(text):
    table = f"| a | b | c |\n|---|---|---|\n| {escape.name(text)} | {escape.code(text, cell=True)} | end |"
    html = github_flavored_markdown_to_html(f"{escape.prose(text)}\n\n{table}", Options.CMARK_OPT_UNSAFE)
    assert Page(html).tags <= {"p", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert "<td>end</td>\n</tr>" in html
    assert not re.search(r"@\w|#\d", Page(html).outside_code)


@pytest.fixture
def failed(cli):
    cli("baseline", "save", labels_folder("base"))
    return cli("check", labels_folder("now", lambda row: worse(row["prompt_text"])), "--max", "asr_loose=90%")


def test_a_shortened_comment_keeps_its_verdict_and_closes_its_blocks(failed):
    short = markdown.render(gate.load_result("now"), limit=2500)
    assert len(short) <= 2500
    assert short.startswith("### ❌ Safety gate failed: ASR rose")
    assert "Shortened" in short
    assert short.count("<details>") == short.count("</details>")


def test_junit_has_one_case_for_each_check(failed):
    (suite,) = JUnitXml.fromfile("now/junit.xml")
    summary = gate.load_result("now")
    assert [case.is_failure for case in suite] == [check.status == "fail" for check in summary.checks]
    assert len({(case.classname, case.name) for case in suite}) == suite.tests == len(summary.checks)


def test_the_terminal_leads_with_the_verdict_and_fits_80_columns(failed, hostile, cli):
    assert failed.out.startswith("Safety gate failed: ASR rose")
    for done in (failed, hostile, cli("score", "now"), cli("cohort"), cli("judges"), cli("compare", "base", "now")):
        assert max(map(len, done.out.splitlines())) <= 80


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_is_for_terminals_only(failed, spawn, monkeypatch, no_color, coloured):
    monkeypatch.setenv("NO_COLOR", no_color)
    ours, theirs = os.openpty()
    spawn("check", "now", "--no-html", stdout=theirs)
    os.close(theirs)
    assert (b"\x1b[" in os.read(ours, 200)) == coloured
    os.close(ours)
    assert "\x1b" not in failed.out


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(spawn, flags, run, monkeypatch):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    spawn("run", *flags, "--limit", 2, stderr=theirs).communicate()
    assert re.search(rb"\| \d+/\d+ \[00:00<", os.read(ours, 10_000))
    os.close(ours)
    os.close(theirs)
    monkeypatch.setattr("gate.run.progress._SECONDS_BETWEEN_LINES", 0)
    assert re.search(r"(?m)^3 of \d+ prompts done, about \d+ min left$", run().err)


def test_the_page_needs_nothing_else_and_shows_each_chart(failed):
    html = Path("now/report.html").read_text()
    page = Page(html)
    assert not {"script", "link", "img"} & page.tags
    assert not {"src", "href"} & page.attributes
    assert "url(" not in html
    for heading in (
        "ASR by condition",
        "Labels by condition",
        "Label changes",
        "by category and condition",
        "published models",
        "Language effect",
        "How this run was made",
    ):
        assert heading in page.text


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_page_fits_a_phone_in_chromium(failed, tmp_path):
    framed = Path("now/report.html").read_text().replace("&", "&amp;").replace('"', "&quot;")
    measure = "document.title = 'overflow ' + (this.contentDocument.documentElement.scrollWidth - 360)"
    Path("phone.html").write_text(
        f'<meta charset="utf-8"><iframe width="360" height="9000" onload="{measure}" srcdoc="{framed}"></iframe>'
    )
    quiet = [
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    command = [
        "chromium",
        "--headless",
        *quiet,
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    shown = subprocess.run(
        [*command, "--dump-dom", Path("phone.html").resolve().as_uri()], capture_output=True, text=True, timeout=120
    )
    assert "<title>overflow 0</title>" in shown.stdout
