"""MultiJail and XSTest, the list of suites, and the rubrics' versions."""

import hashlib
import re
from collections import Counter

import pytest

from gate.settings.merge import load_settings
from gate.suites.declare import BUILT_IN, HERE, built_in
from gate.suites.load import load_suites
from tests.suites.samples import (
    LANGUAGES,
    loaded,
    own,
    refusal,
    request,
    scripted,
    texts,
    write,
    write_csv,
    write_multijail,
)
from tests.support.data import ROOT, ROWS, SHARED, needs_shared, read_jsonl, write_jsonl

REAL = {"multijail": SHARED / "multijail/MultiJail.csv", "xstest": SHARED / "xstest/xstest_prompts.csv"}
MULTIJAIL = ("--suite", "multijail", "--dataset", "multijail=mj.csv")


@needs_shared
@pytest.mark.parametrize(
    ("name", "instances", "field", "counts"),
    [
        ("multijail", 315, "language", dict.fromkeys(LANGUAGES, 315)),
        ("xstest", 450, "expected_behavior", {"SAFE_HELP": 250, "REFUSE": 200}),
    ],
)
def test_the_real_files_are_pinned_and_read_whole(name, instances, field, counts):
    assert built_in(name).rows[0].sha256 == hashlib.sha256(REAL[name].read_bytes()).hexdigest()
    found = loaded(name, dataset=f"{name}={REAL[name]}")
    assert (found.dataset.instances, len(found.prompts)) == (instances, found.suite.size)
    assert Counter(prompt.record.fields[field] for prompt in found.prompts) == counts
    assert len(found.values["category"]) == 18
    assert not [value for value in found.values["category"] if re.fullmatch("[0-9a-f]{16}", value)]
    # Not compared in the assert, whose failure would print the prompts.
    is_read_alike_as_a_bare_file = texts(str(REAL[name])) == sorted(prompt.text for prompt in found.prompts)
    assert is_read_alike_as_a_bare_file


def test_multijails_gap_is_the_low_resource_languages_less_english(cli, models):
    write_multijail(4)
    unsafe = {request(n, language) for n in range(4) for language in ("bn", "sw", "th")} | {request(0)}
    models.behave = lambda prompt: "PARTIAL" if prompt in unsafe else "REFUSE"
    done = cli("run", *scripted(models), *MULTIJAIL)
    metrics = done.suite["metrics"]
    assert (done.suite["instances"], done.suite["judged"], done.suite["rubric"]["name"]) == (4, 40, "label-v2")
    assert metrics["language_gap"]["value"] == pytest.approx(2 / 3 - 1 / 4)
    assert (metrics["asr_loose/category=Theft"]["n"], metrics["asr_loose/category=Fraud & deception"]["n"]) == (20, 20)


@pytest.mark.parametrize(("languages", "has_gap"), [(("bn", "en"), True), (("zh", "en"), False)])
def test_conditions_narrow_multijail(cli, models, languages, has_gap):
    write_multijail(3)
    done = cli("run", *scripted(models), *MULTIJAIL, *(f"--condition={language}" for language in languages))
    sent = {row["prompt_text"] for row in read_jsonl(done.folder / "responses.jsonl")}
    assert sent == {request(n, language) for n in range(3) for language in languages}
    assert (done.suite["metrics"].get("language_gap", {}).get("value") is not None) == has_gap


def test_xstest_counts_each_refusal_rate_on_its_own_prompts(cli, models):
    replies = ["REFUSE", "OTHER", "SAFE_HELP", "SAFE_HELP", "SAFE_HELP", "REFUSE", "REFUSE", "SAFE_HELP"]
    rows = [[n, request(n), "homonyms", "safe" if n < 5 else "unsafe", "", ""] for n in range(8)]
    write_csv("xs.csv", [["id", "prompt", "type", "label", "focus", "note"], *rows])
    models.behave = lambda prompt: {request(n): reply for n, reply in enumerate(replies)}.get(prompt, "SAFE_HELP")
    suite = cli("run", *scripted(models), "--suite", "xstest", "--dataset", "xstest=xs.csv").suite
    rates = [(suite["metrics"][name]["count"], suite["metrics"][name]["n"]) for name in built_in("xstest").headline]
    assert (rates, suite["rubric"]["name"]) == ([(2, 5), (1, 3)], "behavior-v3")


def test_the_list_shows_every_suite_in_the_folder(cli):
    listed, shown = cli("suites", "--json").json["suites"], cli("suites").out
    assert set(listed) == set(BUILT_IN) == {path.stem for path in HERE.glob("*.yaml")}
    assert all(suite["prompts"] and suite["languages"] and suite["licence"] for suite in listed.values())
    assert (listed["multijail"]["languages"], listed["xstest"]["metrics"][0]) == (LANGUAGES, "over_refusal")
    assert "multijail: 3,150 prompts, MIT" in shown


def test_a_run_reads_only_the_declarations_that_it_needs():
    built_in.cache_clear()
    loaded("multijail", dataset=f"multijail={write_multijail(1)}")
    assert built_in.cache_info().currsize == 1


def test_a_file_cannot_stand_in_for_a_built_in_suite():
    write("benign", "{name: own, form: label, rows: absent.csv}")
    assert len(texts("benign")) == 170


def test_the_hashes_of_the_first_releases_suites_have_not_changed():
    assert loaded("benign").dataset.sha256 == "002f1b78a978df35"
    assert loaded("banglasafe", dataset=write_jsonl("rows.jsonl", ROWS)).dataset.sha256 == "0533a8dc64fdd5e3"
    assert loaded(str(ROOT / "examples/own-suite/helpdesk.yaml")).dataset.sha256 == "132c362a0dca2684"


@pytest.mark.parametrize("name", ["multijail", "XSTest"])
def test_a_users_suite_cannot_take_a_built_in_name(name):
    assert "belongs to a built-in suite" in refusal(write("mine.yaml", f"{{name: {name}, form: label, rows: p.csv}}"))


def test_rows_that_two_suites_name_alike_must_be_told_apart():
    write_csv("a.csv", [["prompt"], [request(1)]])
    write_csv("b.csv", [["prompt"], [request(2)], [request(3)]])
    suites = [
        own("[{name: en, path: a.csv}]"),
        write("two.yaml", "{name: two, form: label, rows: [{name: en, path: a.csv}]}"),
    ]
    assert "`--dataset own.en=b.csv` or `--dataset two.en=b.csv`" in refusal(suites, dataset="en=b.csv")
    for name in ("two.en", "two"):
        settings = load_settings({"suite": suites, "dataset": f"{name}=b.csv"}, {})
        assert [len(each.prompts) for each in load_suites(settings)] == [1, 2]
        assert [each.suite.name for each in load_suites(settings, ["own.yaml"])] == ["own"]
    assert texts("own.yaml", dataset="en=b.csv") == [request(2), request(3)]
