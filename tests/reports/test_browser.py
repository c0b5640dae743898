"""The pages in Chromium, at the width of a phone."""

import pytest

from gate.core.summary import MetricInfo
from gate.reports import page
from gate.reports.trends import History, HistoryPoint
from tests.reports.summaries import COMMIT, FIVE, formal_breaks, italian_breaks, summary_of
from tests.review.browser import chromium  # noqa: F401

RIGHT_EDGE = "cells => Math.max(...cells.map(cell => cell.getBoundingClientRect().right))"


@pytest.fixture(scope="module")
def phone(chromium):  # noqa: F811
    with chromium.new_page(viewport={"width": 360, "height": 700}) as tab:
        yield tab


def test_a_report_fits_a_phone(phone):
    phone.set_content(page.render(summary_of(FIVE, italian_breaks)).replace("<details>", "<details open>"))
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    assert phone.eval_on_selector_all(".figures td, .log td", RIGHT_EDGE) <= 360

    phone.set_content(page.render(summary_of(("banglasafe",), formal_breaks)))
    assert phone.locator("#command").is_visible()
    assert phone.locator(".log code").first.is_visible()


def test_history_keeps_its_figures_on_the_screen_whatever_the_names(phone):
    named = {"model": "org/" + "m" * 60, "deployment": "registry/app@sha256:" + "f" * 64, "commit": COMMIT}
    point = HistoryPoint(created="2027-01-01", figures={"s": {"m": 0.2}}, changes={"s": {"m": 0.1}}, **named)
    phone.set_content(page.render_history(History(points=(point, point), about={"s": {"m": MetricInfo(title="ASR")}})))
    assert phone.locator(".log td", has_text="20.0%").count() == 2
    assert phone.eval_on_selector_all(".log td", RIGHT_EDGE) <= 360
