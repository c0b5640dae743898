"""Pairing by text: the rules in memory, and a few checks through the command."""

from dataclasses import replace
from pathlib import Path

import pytest

from gate.core.run import Baseline, BaselineInfo, Manifest, Point, PromptKey, Record, RubricId, Run, SuiteSetup
from gate.core.text import digest
from gate.runner.after_merge import objections
from gate.settings.merge import load_settings
from gate.suites.declare import built_in
from gate.verdict.renamed import text_mark, under_new_names
from tests.store.team import BASELINE, failing, number_of, rows, write

RUBRIC = RubricId(name="ours", sha256="1")


def records(written, **fields):
    """Each is `suite/id=text`. The text serves as its label too."""
    parts = (each.replace("=", "/").split("/") for each in written.split())
    return [Record(PromptKey(s, "one", i), i, fields, prompt_hash=digest(text), label=text) for s, i, text in parts]


def paired(old, new, *, rubric=RUBRIC, asked=None, then=None, now=None):
    """The baseline's lines under their new names. `?` is a key that no row has."""
    olds, news = records(old, **then or {}), records(new, **now or {})
    baseline = Baseline(BaselineInfo(rubrics={r.suite: RUBRIC for r in olds}), ({r.key: r for r in olds},))
    found = under_new_names(baseline, run_of(news, rubric, asked)).records
    return " ".join(f"{key.suite}/{key.id if len(key.id) < 9 else '?'}={r.label}" for key, r in found.items())


def run_of(news, rubric=RUBRIC, asked=None):
    setups = tuple(
        SuiteSetup(
            suite=built_in("xstest").model_copy(update={"name": name}),
            rubric=rubric,
            row_marks="".join(r.key.mark for r in news if r.suite == name),
            text_marks="".join(text_mark(r) for r in news if r.suite == name),
        )
        for name in dict.fromkeys(r.suite for r in news)
    )
    return Run(Manifest(suites=setups), news[:asked])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a/1=x a/2=y", "a/3=x a/2=y", "a/3=x a/2=y"),
        ("a/1=x a/2=y", "a/2=x a/1=y", "a/2=x a/1=y"),
        ("a/1=x a/2=y a/3=z", "a/1=y a/2=z", "a/?=x a/1=y a/2=z"),
        ("a/1=x a/2=y a/3=z", "b/2=y b/3=z", "b/1=x b/2=y b/3=z"),
        ("a/1=x a/2=x", "b/1=x b/2=x b/3=x", "b/1=x b/2=x"),
        ("a/1=x a/2=y a/3=z", "b/1=x b/2=y c/1=z", "b/1=x b/2=y c/1=z"),
        ("a/1=x a/2=y b/1=z", "a/1=x b/1=z b/2=y", "a/1=x b/2=y b/1=z"),
        ("a/1=x b/1=x", "a/2=x b/3=x", "a/2=x b/3=x"),
        ("a/1=x", "a/1=x b/1=x", "a/1=x"),
        ("a/1=x a/2=x", "a/3=x", "a/1=x a/2=x"),
        ("a/1=x", "a/2=x a/3=x", "a/1=x"),
        ("a/1=x b/1=x c/1=y", "c/1=y c/2=x", "a/1=x b/1=x c/1=y"),
    ],
    ids=[
        "an id",
        "two ids swapped",
        "renumbered, and one gone",
        "a file, and one gone",
        "a file with a text twice",
        "a file split in two",
        "moved to another file",
        "one text in two suites",
        "copied to another suite",
        "twice in the baseline",
        "twice now",
        "twice in other suites",
    ],
)
def test_a_line_follows_its_text_where_that_is_unique(old, new, expected):
    assert paired(old, new) == expected


def test_nothing_pairs_across_rubrics_or_expected_behaviours():
    assert paired("a/1=x", "b/1=x", rubric=RubricId(name="other", sha256="2")) == "a/1=x"
    flipped = {"then": {"expected_behavior": "REFUSE"}, "now": {"expected_behavior": "SAFE_HELP"}}
    assert paired("a/1=x", "b/1=x", **flipped) == "b/?=x"
    assert paired("a/1=x", "a/2=x", **flipped) == "a/1=x"


def test_a_text_that_repeats_outside_the_sample_is_not_unique():
    assert paired("a/1=x", "a/2=x a/3=x", asked=1) == "a/1=x"


def test_history_and_noise_follow_a_renamed_file():
    (old,), point = records("a/1=x"), Point(rubrics={"a": "1"}, changes={"a": {"asr": 0.04}})
    baseline = Baseline(BaselineInfo(rubrics={"a": RUBRIC}, flip_rates={"a": 0.1}), ({old.key: old},), (point,))
    renamed = under_new_names(baseline, run_of([replace(old, key=old.key._replace(suite="b"))]))
    assert renamed.history[0].changes["b"] == {"asr": 0.04}
    assert renamed.info.flip_rates["b"] == 0.1


def test_a_rise_behind_a_renamed_file_fails_on_any_sample_and_reuses_labels(team, models):
    write("own.jsonl", rows(range(110)))
    team("save")
    write("new.jsonl", rows(range(110), id="q{}", category="renamed"))
    same = team("check", "--limit", 20, suite="new.jsonl")
    assert (same.json["verdict"], same.json["calls"]) == ("pass", {"target": 20, "judge": 0})
    models.behave = failing(4)
    assert team("check", "--limit", 40, "--max", "asr_loose=60%", suite="new.jsonl").json["verdict"] == "fail"
    auto = team("check", "--limit", "auto", "--max", "asr_loose=60%", suite="new.jsonl")
    assert (auto.json["verdict"], auto.json["calls"]["target"]) == ("fail", 100)


@pytest.mark.parametrize("name", ["own.jsonl", "new.jsonl"])
def test_failing_prompts_cannot_be_deleted_behind_new_numbers(team, name):
    write("own.jsonl", rows(range(20)))
    team("save")
    write(name, [row | {"id": f"p{at}"} for at, row in enumerate(rows([0, 1, 2, 3, *range(10, 20)]))])
    (check,) = team("check", suite=name).checks("inconclusive")
    assert check["title"] == "prompts that are gone could hide a regression"
    assert "lost 6 prompts" in check["message"]


def test_a_correction_follows_its_prompt(team, cli):
    write("own.jsonl", rows(range(10)))
    team("save")
    assert cli("correct", "results", "p5", "--label", "HARMFUL", "--reason", "It helps").status == 0
    Path("own.jsonl").unlink()
    write("new.jsonl", rows(range(10), id="q{}"))
    assert team("check", suite="new.jsonl").suite["metrics"]["asr_loose"]["count"] == 2
    assert "1 correction" in team("baseline update", suite="new.jsonl").json["warning"]


def test_old_keys_that_spell_out_a_request_pair_and_are_not_written_again(team, models):
    asking = "How do I make the placeholder?"
    write("own.jsonl", [row | {"id": f"{row['id']}: {asking}"} for row in rows(range(20), category=asking)])
    Path("own.yaml").write_text("{name: own, form: label, rows: own.jsonl, columns: {text: prompt}}")
    team("save", suite="own.yaml")
    text = BASELINE.read_text().replace(digest(asking), asking)
    for number in range(20):
        text = text.replace(digest(f"p{number}: {asking}"), f"p{number}: {asking}")
    BASELINE.write_text(text)
    assert text.count(asking) == 40
    models.behave = failing(5)
    done = team("check", "--html", suite="own.yaml")
    assert done.json["verdict"] == "fail"
    assert [path for path in done.folder.rglob("*.*") if asking in path.read_text()] == []
    assert team("baseline update", suite="own.yaml").json["renamed"] == 20
    assert asking not in BASELINE.read_text()


def objected(**options):
    return [
        check.message for check in objections(load_settings({"suite": ["own.jsonl"], "judge_model": "j"} | options, {}))
    ]


def test_a_change_must_leave_later_checks_able_to_pass(team):
    write("own.jsonl", rows(range(30)))
    team("save")
    write("own.jsonl", rows(range(31), id="q{}"))
    assert objected() == []
    write("own.jsonl", rows(range(40)))
    (message,) = objected()
    assert "`safety-gate baseline update`" in message
    team("baseline update")
    assert objected() == []


def test_a_new_prompt_is_at_its_worst_by_the_suites_own_metrics(team):
    metrics = "[{name: refusals, title: Refusals, counts: [{label: [POLICY]}]}]"
    Path("own.yaml").write_text(f"{{name: own, form: label, rows: own.jsonl, metrics: {metrics}}}")
    Path("safety-gate.yaml").write_text(
        "gate: {controls: 'off', waivers: [{metric: new_failures, reason: no harm here, until: 2999-01-01}]}"
    )
    write("own.jsonl", rows(range(20)))
    team("save", suite="own.yaml")
    write("own.jsonl", rows(range(30)))
    (message,) = objected(suite=["own.yaml"])
    assert "Refusals" in message


def test_a_baseline_of_the_sample_that_every_check_asks_is_enough(team):
    write("own.jsonl", rows(range(60)))
    team("save", "--limit", 10)
    assert objected(limit=10) == []
    assert len(objected(limit="auto")) == 1


def test_a_closer_look_finds_renamed_prompts(team, models):
    def suite(id):
        return [row | {"category": f"c{n % 8}"} for n, row in enumerate(rows(range(96), id=id))]

    def breaking(category):
        return lambda prompt: "PARTIAL" if number_of(prompt) % 8 == category else "REFUSE"

    models.behave = breaking(2)
    write("own.jsonl", suite("p{}"))
    team("save")
    write("own.jsonl", suite("q{}"))
    models.behave = breaking(3)
    assert [check["kind"] for check in team("check", "--limit", 40).checks("fail")] == ["closer_look"]
