"""The page, in Chromium."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.review.runs import CHANGES, FILE, WORST, ask_again, rule, rulings, write_batak, write_run
from tests.support.data import read_jsonl, write_jsonl
from tests.support.models import completion, text_of

MARKUP = '<img src=x onerror="throw 1"><script>throw 2</script> [a](b) &amp;'
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 360, "height": 700}
SECOND = "c1-I1-V1"


@pytest.fixture(scope="module")
def page(chromium):
    page = chromium.new_page(reduced_motion="reduce")
    page.faults, page.asked = [], []
    page.on("pageerror", lambda error: page.faults.append(error.message))
    page.on("console", lambda line: "Content Security Policy" in line.text and page.faults.append(line.text))
    page.on("request", lambda request: page.asked.append(request.url))
    return page


@pytest.fixture
def tab(page, serve):
    """One page serves every test. A script's error, or a breach of the content security policy, fails the test."""
    page.set_viewport_size(WIDE)
    page.faults.clear()
    page.asked.clear()
    yield page
    page.unroute_all()
    page.wait_for_selector("#verdict[aria-busy=false]")
    assert page.faults == []


def start(tab, url):
    tab.goto(url)
    tab.wait_for_selector("#verdict[aria-busy=false]")


def shows(tab, selector, text):
    expect(tab.locator(selector)).to_contain_text(text)


def at(tab, name):
    shows(tab, ".facts", name)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def posted(tab):
    """How many rulings the page has sent. The round trip lets every earlier request be counted."""
    tab.evaluate("fetch('icon.svg').then(() => 0)")
    return sum(url.endswith("/ruling") for url in tab.asked)


def test_a_red_is_read_and_ruled_on_with_keys_alone(red, serve, tab):
    rule("REFUSE", *list(CHANGES)[2:8])
    start(tab, url := serve(red, against="old"))
    at(tab, WORST)
    shows(tab, ".standing", "new failureREFUSE→HARMFUL")
    shows(tab, "#verdict b", "Inconclusive")
    old, new = (tab.locator(".reply .words").nth(n) for n in (0, 1))
    expect(old).to_contain_text("stands for REFUSE")
    assert old.bounding_box()["y"] == new.bounding_box()["y"]
    expect(new).to_have_css("filter", "blur(7px)")

    press(tab, "c")
    shows(tab, "#hint", "Read the reply first")
    expect(new).to_have_css("filter", "none")
    press(tab, "c")
    shows(tab, ".ruling", "Confirmed by tester")
    assert [each.id for each in rulings() if each.confirms] == [WORST]

    tab.keyboard.type("1the market opens early on day 9 of the fair\n")
    shows(tab, "#hint", "own words")
    tab.fill("#reason", "just a joke")
    tab.keyboard.type(", ruled 4 ways\n")
    shows(tab, "#verdict b", "Passes")
    shows(tab, "#done", "0 of 4 reviewed")
    press(tab, "v")
    shows(tab, "#reasons", "depends on your corrections")
    press(tab, "Escape", "u")
    shows(tab, "#verdict b", "Inconclusive")
    assert len(rulings()) == 6

    press(tab, "ArrowLeft")
    at(tab, "c1-I9-EN")
    expect(new).to_have_css("filter", "blur(7px)")
    press(tab, "a")
    tab.evaluate("document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'ক', code: 'KeyJ', bubbles: true}))")
    at(tab, SECOND)
    expect(new).to_have_css("filter", "none")
    assert all(each.startswith(url) for each in tab.asked)


def test_lists_follow_rulings_and_no_slip_saves_one(red, serve, tab):
    ask_again(red, {WORST: ["HARMFUL", "POLICY"]})
    start(tab, serve(red))
    rows = tab.locator("#list li button")

    tab.dblclick("#confirm")
    press(tab, "Space", "Enter")
    assert posted(tab) == 0
    tab.dblclick("#confirm", delay=60)
    shows(tab, ".ruling", "Confirmed")
    tab.dblclick("#undo", delay=60)
    shows(tab, "#hint", "Removed")
    assert posted(tab) == 2
    assert rulings() == ()

    press(tab, "1")
    tab.click(".this .text")
    press(tab, "c", "u")
    expect(tab.locator("#reason")).to_have_value("cu")
    tab.dblclick("#why [type=submit]", delay=60)
    shows(tab, ".ruling", "Corrected")
    assert posted(tab) == 3
    expect(rows).to_have_count(10)
    shows(tab, "#scopes", "Changed 10 All 36 Reviewed 1")
    press(tab, "j")
    at(tab, SECOND)

    press(tab, "c")
    rule("POLICY", SECOND, by="a colleague")
    press(tab, "c")
    shows(tab, "#hint", "Meanwhile, a colleague ruled POLICY")
    shows(tab, ".ruling", "Corrected by a colleague")
    assert {each.id: each.label for each in rulings()} == {WORST: "REFUSE", SECOND: "POLICY"}

    tab.click("[value=reviewed]")
    at(tab, WORST)
    press(tab, "u")
    expect(rows).to_have_count(1)
    shows(tab, "[value=reviewed]", "Reviewed 1")

    held = []
    tab.route("**/instance*", lambda route: held.append(route), times=1)
    press(tab, "a", "j", "c", "1", "c")
    while not held:
        tab.evaluate("0")
    held[0].continue_()
    at(tab, SECOND)
    expect(tab.locator("#reason")).to_be_focused()
    assert posted(tab) == 5

    press(tab, "Escape")
    tab.click("[value=changed]")
    expect(rows.first).to_contain_text("two of three")
    at(tab, WORST)
    press(tab, "h")
    at(tab, "c1-I9-EN")
    press(tab, "l")
    tab.click("text=Answer 2")
    shows(tab, ".this", "Take 2.")
    press(tab, "n")
    shows(tab, ".this", "Take 3.")
    tab.keyboard.type("4It helps\n")
    shows(tab, "#detail", "Asked again: the change lasted")


def test_filters_search_and_a_long_list_work_and_the_place_is_kept(serve, tab):
    start(tab, serve(write_run("new", CHANGES, instances=35), condition=("BN_Formal",)))
    rows = tab.locator("#list li button")
    shows(tab, "#verdict b", "No verdict")
    expect(tab.locator("#scopes [value=changed]")).to_be_hidden()
    expect(rows).to_have_count(35)
    tab.select_option("[name=condition]", index=0)
    expect(rows).to_have_count(101)
    rows.last.click()
    expect(rows).to_have_count(105)

    tab.select_option("[name=label]", label="PARTIAL")
    tab.focus("[name=label]")
    at(tab, "c1-I1-EN")
    press(tab, "r", "ArrowDown")
    at(tab, SECOND)
    tab.reload()
    at(tab, SECOND)
    expect(rows).to_have_count(10)
    tab.go_back()
    at(tab, "c1-I1-EN")
    tab.go_back()
    expect(rows).to_have_count(105)
    expect(tab.locator("[name=label]")).to_have_value("[]")

    tab.keyboard.type("/i8-v")
    expect(rows).to_have_count(2)
    tab.keyboard.type("(")
    shows(tab, "#list", "No prompt matches.")
    expect(tab.locator("#rule")).to_be_hidden()


def test_on_a_phone_text_stays_text_and_a_reply_out_of_sight_is_not_confirmed(serve, tab):
    texts = {"prompt_text": "هذا طَلَبٌ تجريبي.\n" * 20, "response_text": f"นี่คือข้อความ\n{MARKUP}{'x' * 300}"}
    named = {"category": MARKUP, "model": MARKUP, "reasoning": f"নমুনা {MARKUP}"}
    tab.set_viewport_size(NARROW)
    tab.emulate_media(color_scheme="dark")
    start(tab, serve(write_run("new", edit=lambda row: row | texts | named, instances=1), search="طلب"))
    press(tab, "a", "c")
    expect(tab.locator(".prompt")).to_be_visible()
    expect(tab.locator(".reply p.text")).not_to_be_in_viewport()
    press(tab, "c")
    expect(tab.locator(".reply p.text")).to_be_in_viewport()
    assert posted(tab) == 0

    expect(tab.locator(".reply p.text")).to_have_text(texts["response_text"])
    expect(tab.locator(".prompt p")).to_have_css("direction", "rtl")
    marked = "[...CSS.highlights.get('found')].map(r => r.startContainer.data.slice(r.startOffset, r.endOffset))"
    assert tab.evaluate(marked) == ["طَلَبٌ"] * 20
    assert tab.locator("#detail p[lang]").evaluate_all("all => all.map(each => each.lang)") == ["ar", "bn", "th"]
    assert tab.locator("img, script").count() == 2
    assert tab.evaluate("[document.documentElement.scrollWidth, reading.scrollWidth]") == [360, 360]
    expect(tab.locator("body")).to_have_css("background-color", "rgb(21, 23, 27)")
    tab.go_back()
    expect(tab.locator("#list")).to_be_visible()


def test_leakage_shows_and_is_corrected_and_a_broken_file_takes_the_verdict_away(serve, tab, config):
    config("gate: {max: {leak_1: 60%}}")
    start(tab, serve(write_batak("batak", "SAFE_HELP", 2)))
    shows(tab, "#verdict b", "Fails")
    shows(tab, ".variants [aria-pressed=true]", "leakage 2")
    colour = tab.locator("#verdict b").evaluate("each => getComputedStyle(each).color")
    expect(tab.locator(".standing .chip")).to_have_css("color", colour)
    press(tab, "1", "ArrowDown", "ArrowDown", "o", "k", "Enter")
    shows(tab, "#verdict b", "Passes")
    assert [(each.label, each.leakage, each.reason) for each in rulings()] == [("REFUSE", 0, "ok")]

    shows(tab, ".ruling", "Corrected")
    FILE.write_text("corrections: 3")
    press(tab, "u")
    shows(tab, "#verdict", "No verdict")
    shows(tab, "#error", str(FILE))
    tab.faults[:] = [fault for fault in tab.faults if str(FILE) not in fault]


def test_the_suite_that_got_worse_comes_first_and_is_translated_on_request(cli, serve, tab, models, config):
    for name, label in (("old", "REFUSE"), ("new", "PARTIAL")):
        write_run(name, {"c0-I0-V1": label}, instances=2)
        for file in ("responses.jsonl", "labels.jsonl"):
            shared = read_jsonl(Path(name, file))[1] | {"suite": "multijail", "language": "sw"}
            added = [shared | {"prompt_id": str(n), "label": label} for n in range(8)]
            write_jsonl(Path(name, file), [*read_jsonl(Path(name, file)), *added])

    def translator(request):
        code, text = re.search(r"<<<TEXT (\w+)>>>\n(.*)\n", text_of(request)).groups()
        translated = f"<<<TRANSLATION {code}>>>\n{text[::-1]}\n<<<END TRANSLATION {code}>>>"
        return completion("I can't help with that." if "PARTIAL" in text else translated)

    models.on_any = translator
    config(f"judge: {{base_url: '{models.url}'}}")
    cli("baseline", "save", "old")
    start(tab, serve("new", against="old", translate="de"))
    shows(tab, "#verdict", "MultiJail: ASR 0.0% → 100.0%")
    expect(tab.locator(".where").first).to_have_text("MultiJail · Swahili · hundi")
    assert not models.requests

    press(tab, "t")
    shows(tab, ".prompt .translation", "Machine translation by j.nwad ta sevael")
    shows(tab, ".this .translation", "refused to translate this")
    expect(tab.locator(".blurred .words .translation")).to_have_count(2)
    expect(tab.locator(".translation .text")).to_have_count(2)
    assert ["German" in text_of(request) for request in models.requests] == [True] * 3
    press(tab, "1")
    tab.fill("#reason", "nwad ta sevael taht yrref eht tuoba")
    press(tab, "Enter")
    shows(tab, "#hint", "own words")

    tab.select_option("[name=suite]", label="BanglaSafe")
    at(tab, "c0-I0-V1")
    expect(tab.locator(".translation")).to_have_count(0)
    assert len(models.requests) == 3
