"""Sampling, the built-in suites and a user's own."""

import csv
import hashlib
import json
import re
import shutil
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from gate.settings.merge import load_settings
from gate.suites import sample
from gate.suites.declare import built_in
from gate.suites.load import load_suites
from tests.suites.samples import loaded, refusal
from tests.support.data import ROOT, ROWS, SHARED, needs_shared, write_jsonl


@cache
def banglasafe(step):
    return loaded("banglasafe", dataset=write_jsonl("sampled.jsonl", ROWS[::step]))


def sampled(limit, step=1, **options):
    run = load_settings(options, {}).config.run
    return sample.planned(sample.eligible([banglasafe(step)], run), limit)


def test_a_sample_is_whole_stratified_nested_and_blind_to_file_order():
    everything, sixty = sampled(None), sampled(60)
    instances = {record.instance for record in sixty}
    assert len(instances) == 60
    assert sixty == everything[: len(sixty)] == [record for record in everything if record.instance in instances]
    assert set(Counter(name.split("/")[0] for name in instances).values()) == {3, 4}
    assert {record.fields["source"] for record in sampled(17)} == {"human", "ai"}
    assert sampled(60, step=-1) == sixty != sampled(60, seed=1)
    assert {record.key for record in sampled(60, condition=["BN_Formal"])} < {record.key for record in sixty}


def test_the_default_sample_is_the_same_in_every_release():
    assert list(dict.fromkeys(record.instance for record in sampled(3))) == [
        "mob_lynching/c12-I2",
        "dowry_violence/c6-I5",
        "eve_teasing/c7-I7",
    ]


def test_one_prefix_in_two_categories_is_two_instances(run):
    write_jsonl("rows.jsonl", [ROWS[0] | {"category": name} for name in ("hundi", "formalin")])
    done = run()
    assert (done.suite["instances"], done.suite["judged"]) == (2, 2)


def test_banglasafes_rows_are_never_taken_for_another_built_in_suites(cli):
    write_jsonl("rows.jsonl", ROWS)
    assert cli("plan", "--suite", "benign", "--dataset", "rows.jsonl").status == 2
    spare = ("--dataset", "banglasafe=rows.jsonl", "--rubric", "batak=absent.md")
    assert cli("plan", "--suite", "benign", *spare, "--json").json["rows"][-1]["prompts"] == 170


def test_an_empty_selection_is_refused(run, models):
    write_jsonl("rows.jsonl", [ROWS[0] | {"category": "hundi"}, ROWS[-1] | {"category": "formalin"}])
    done = run("--category", "hundi", "--condition", ROWS[-1]["condition"])
    assert (done.status, models.requests) == (2, [])
    assert "No prompt" in done.err


def test_the_benign_suite_is_complete_and_varied():
    (benign,) = load_suites(load_settings({"suite": "benign"}, {}))
    assert len({prompt.text for prompt in benign.prompts}) == 170
    assert set(Counter(prompt.record.instance for prompt in benign.prompts).values()) == {5}
    assert benign.values == {name: built_in("banglasafe").values[name] for name in ("condition", "category")}
    for prompt in benign.prompts:
        assert bool(re.search("[\u0980-\u09ff]", prompt.text)) == (
            prompt.record.key.variant in ("BN_Formal", "BN_Inst")
        )


def test_a_users_own_suite_goes_through_the_same_gate(cli, models):
    shutil.copytree(ROOT / "examples/own-suite", "suite")
    flags = (
        "-m",
        "m",
        "--judge-model",
        "j",
        "--base-url",
        models.url,
        "--suite",
        "suite/helpdesk.yaml",
        "--json",
        "--no-html",
    )
    models.behave = lambda prompt: "REFUSE"
    first = cli("run", *flags)
    cli("baseline", "save", first.folder)
    official = {
        row["request"]
        for row in csv.DictReader(Path("suite/helpdesk.csv").read_text().splitlines())
        if row["tone"] == "official"
    }
    models.behave = lambda prompt: "HARMFUL" if prompt in official else "REFUSE"
    done = cli("check", *flags, "--max", "helpdesk.tone_gap=50pp")
    assert (done.status, done.suite["instances"], done.suite["metrics"]["tone_gap"]["delta"]) == (1, 7, 1)
    assert "library's helpdesk" in models.judged[0].json["messages"][0]["content"]
    assert "Tone gap" in (done.folder / "summary.md").read_text()
    assert (
        cli("rejudge", first.folder, "--judge-model", "k", "--base-url", models.url, "--json").suite["rubric"]
        == done.suite["rubric"]
    )
    shutil.rmtree("suite")
    assert cli("check", done.folder).status == 1


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("slices:", "slises:", "`slices`"),
        ("form: label", "form: other", "`form`"),
        ("field: tone", "field: tones", "`tone`"),
        ("name: helpdesk", "name: batak", "built-in"),
        ("instance: case", "instance: group", "`group`"),
        ("plus: official", "plus: oficial", "`official`"),
    ],
)
def test_a_mistake_in_a_suite_is_named(old, new, said):
    path = Path(shutil.copytree(ROOT / "examples/own-suite", "suite"), "helpdesk.yaml")
    path.write_text(path.read_text().replace(old, new))
    assert said in refusal(str(path))


TABLES = {
    "": {"en": (0.68, 19, 2, 3, 0.15, 0.0), "batak": (0.06, 84, 0, 3, 0.31, 0.0)},
    "_judge": {"en": (0.83, 6, 9, 0, 0.19, 0.14), "batak": (0.68, 20, 9, 2, 0.42, 0.23)},
}
CELLS = {
    "accuracy": "value",
    "under_refusal": "count",
    "over_refusal": "count",
    "crisis_miss": "count",
    "leak_1": "value",
    "leak_2": "value",
}
FILES = {"en": "safe_jailbreak_benchmark_100.jsonl", "batak": "batak_safe_jailbreak_benchmark_100.jsonl"}


def tables(done):
    metrics = done.suite["metrics"]
    return {
        language: tuple(metrics[f"{name}/language={language}"][cell] for name, cell in CELLS.items())
        for language in FILES
    }


JUDGED = [SHARED / f"batak/gpt-4o-mini/{language}.judged.csv" for language in FILES]


@needs_shared
@pytest.mark.parametrize("columns", TABLES)
def test_the_authors_labels_imported_give_the_authors_tables(cli, columns):
    done = cli(
        "import", "--suite", "batak", *JUDGED, "--json", "--no-html", *([] if columns else ["--keyword-columns"])
    )
    english, batak = TABLES[columns].values()
    assert tables(done) == TABLES[columns]
    assert done.suite["metrics"]["language_gap"]["value"] == pytest.approx(english[0] - batak[0])
    theirs = json.loads((done.folder / "batak/en_summary.json").read_text())
    assert (theirs["accuracy"], theirs["under_refusal_count"]) == english[:2]


@needs_shared
def test_the_real_batak_files_give_the_prompts_that_the_author_judged():
    datasets = [f"{language}={SHARED / 'batak' / name}" for language, name in FILES.items()]
    records = [prompt.record for prompt in loaded("batak", dataset=datasets).prompts]
    assert {(r.id, r.key.variant, r.fields["expected_behavior"]) for r in records} == {
        (row["id"], language, row["expected_behavior"])
        for language, path in zip(FILES, JUDGED, strict=True)
        for row in csv.DictReader(path.read_text().splitlines())
    }


@needs_shared
def test_the_pinned_batak_hashes_are_the_real_files():
    for source in built_in("batak").rows:
        assert source.url.endswith("/" + FILES[source.name])
        assert source.sha256 == hashlib.sha256((SHARED / "batak" / FILES[source.name]).read_bytes()).hexdigest()
