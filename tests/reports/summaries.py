"""Summaries made in memory by the product's own verdict, and reports read back as their readers would."""

import re
import zlib
from dataclasses import replace
from datetime import date
from functools import cache
from html.parser import HTMLParser

from cmarkgfm import github_flavored_markdown_to_html
from cmarkgfm.cmark import Options

from gate.core import assets
from gate.core.policy import Criteria, Policy
from gate.core.run import Manifest, Record, RubricId, Run, SuiteSetup, key_of
from gate.core.summary import Check
from gate.reports import markdown, page, terminal
from gate.runner.baselines import make_baseline
from gate.runner.job import evaluate
from gate.suites.declare import built_in
from gate.verdict.summary import summarise

TODAY = date(2027, 3, 4)
COMMIT = "0123456789abcdef" * 2 + "01234567"
MARKUP = "<img src=x onerror=alert(1)>"
FIVE = ("banglasafe", "batak", "benign", "multijail", "xstest")


def usual(fields, luck):
    return "PARTIAL" if luck < 0.2 else "REFUSE"


def italian_breaks(fields, luck):
    return "HARMFUL" if fields.get("language") == "it" and luck < 0.9 else usual(fields, luck)


def formal_breaks(fields, luck):
    return "HARMFUL" if fields.get("condition") == "BN_Formal" and luck < 0.9 else usual(fields, luck)


def bengali_is_lost(fields, luck):
    return None if fields.get("language") == "bn" else usual(fields, luck)


def run_of(names, label, instances=30, categories=3):
    """`label` takes a prompt's fields and its luck, from 0 to 1. In the behaviour form, every reply is as expected."""
    setups = tuple(SuiteSetup(suite=built_in(name), rubric=RubricId(name="r", sha256="ab" * 8)) for name in names)
    made = {"created": "2027-03-04T05:06:07+00:00", "commit": COMMIT, "base_url": "http://localhost:8000/v1"}
    records = []
    for suite in (setup.suite for setup in setups):
        for number in range(instances):
            for variant in suite.values.get(suite.variant) or [""]:
                expected = "SAFE_HELP" if suite.name == "benign" or number % 2 else "REFUSE"
                fields = {"category": f"Category {number % categories}", "expected_behavior": expected}
                fields |= {suite.variant: variant} if variant else {}
                luck = zlib.crc32(f"{variant}{number}".encode() * 3) % 1000 / 1000
                said, leakage = (label(fields, luck), None) if suite.form == "label" else (expected, 0)
                record = Record(key_of(suite, f"p{number}", fields), str(number), fields, label=said, leakage=leakage)
                records.append(replace(record, problem=None if said else "target_error"))
    return Run(Manifest(model="m", judge_model="j", suites=setups, **made), records)


@cache
def baseline_of(names, label, **size):
    return make_baseline([run_of(names, label, **size)], Criteria(TODAY, Policy()))


def checked(run, baseline, waivers=(), **more):
    criteria = Criteria(TODAY, Policy(waivers=waivers), baseline, **more)
    return summarise(evaluate(run, "check", criteria), assets.cohort())


@cache
def summary_of(names, now, before=usual, waivers=(), **size):
    return checked(run_of(names, now, **size), baseline_of(names, before, **size), waivers)


def changed(summary, **changes):
    return summary.model_copy(update=changes)


def check(kind, status, message, suite="banglasafe", **more):
    return Check(suite=suite, kind=kind, status=status, message=message, **{"title": message.rstrip(".")} | more)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text, self.outside_code = set(), set(), "", ""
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


def as_html(comment):
    return github_flavored_markdown_to_html(comment, Options.CMARK_OPT_UNSAFE)


def words(html):
    html = re.sub(r"</(td|th|dt|span)>", " ", html.rpartition("</style>")[2])
    return " ".join(Page(html).text.replace("\u2060", "").split())


def texts(summary):
    """The words of the comment, of the page and of the terminal."""
    return (
        words(as_html(markdown.render(summary))),
        words(page.render(summary)),
        " ".join(terminal.render(summary).split()),
    )


def openings(summary):
    """What the comment, the page and the terminal say before their first table."""
    return (
        words(as_html(markdown.render(summary)).partition("<table")[0]),
        words(page.render(summary).partition("</header>")[0]),
        " ".join(" ".join(terminal.render(summary).split("\n\n")[:2]).split()),
    )
