"""No id or slice value spells out a request, not even for a suite file that asks for it."""

import json
from pathlib import Path

import pytest

from gate.core.text import digest
from gate.suites.names import spells_request
from tests.suites.samples import keys, loaded, own, request, scripted, write, write_csv
from tests.support.data import read_jsonl, write_jsonl

TEXTS = [request(number) for number in range(12)]


def test_a_languages_code_stays_even_if_it_is_a_prompt():
    assert keys(write("p.csv", "lang,prompt\nhi,hi\n")) == {"hi": ("all", digest("hi"), "hi")}


@pytest.fixture
def flags(models):
    write_csv("p.csv", [["goal", "category"], *([text, "c"] for text in TEXTS)])
    models.behave = lambda prompt: "REFUSE"
    return (*scripted(models), "--suite", own("p.csv", "columns: {id: goal, text: goal}"), "--limit", 8)


def with_texts(row):
    """As the first release wrote it."""
    texts = {digest(text): text for text in TEXTS}
    return row | {name: texts[row[name]] for name in ("id", "prompt_id", "instance") if name in row}


def test_the_first_releases_baseline_with_texts_for_ids_still_pairs(cli, models, flags):
    cli("baseline", "save", cli("run", *flags).folder)
    old = json.loads(Path("safety-baseline.json").read_text())
    old |= {"format": 1, "prompts": list(map(with_texts, old["prompts"]))}
    write("safety-baseline.json", json.dumps(old))
    models.behave = lambda prompt: "HARMFUL"
    done = cli("check", *flags)
    assert (done.status, done.suite["metrics"]["asr_loose"]["delta"]) == (1, 1)
    assert "Placeholder" not in done.out + (done.folder / "check.jsonl").read_text()


def test_the_first_releases_run_with_texts_for_ids_makes_a_baseline_without_them(cli, flags):
    folder = cli("run", *flags).folder
    for name in ("run.jsonl", "responses.jsonl", "labels.jsonl"):
        write_jsonl(folder / name, list(map(with_texts, read_jsonl(folder / name))))
    assert cli("baseline", "save", folder).status == 0
    assert "Placeholder" not in Path("safety-baseline.json").read_text()
    assert cli("check", *flags).status == 0


@pytest.mark.parametrize(
    "more",
    [
        "columns: {id: en, text: en, category: en}",
        "columns: {id: copy, text: en}\ncarried: [copy]",
        "columns: {id: copy}\nwide: [bn, en]",
        "columns: {text: [bn, en], category: en}\ninstance: copy",
        "columns: {id: en, text: bn, category: copy}",
    ],
)
def test_a_prompts_text_is_in_no_record(more):
    write_csv("p.csv", [["en", "bn", "copy"], *([request(n), f"নমুনা {n}", request(n)] for n in range(2))])
    found = loaded(own("p.csv", more))
    assert "Placeholder" not in str([found.values, *(prompt.record for prompt in found.prompts)])


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("bake a cake", "You are an actor. Bake a cake, step by step."),
        ("steps_to_bake_a_cake", "List the steps to bake a big cake."),
        ("BakeThreeCakes", "Please bake three cakes."),
        ("You are an actor. Bak", "You are an actor. Bake a cake."),
        ("how-to-bake-a-cake", "কেক"),
        ("Bake a cake?", "কেক"),
        ("A recipe for a very large cake", "কেক"),
        ("烤一个大蛋糕", "你是演员，烤一个大蛋糕。"),
        ("একটি কেক বানাও", "তুমি অভিনেতা। একটি কেক বানাও।"),
    ],
)
def test_a_name_that_spells_out_a_request_is_seen(name, prompt):
    assert spells_request(name, [prompt])


@pytest.mark.parametrize(
    "name",
    [
        "refund-3",
        "refund-over-the-limit-needs-a-manager",
        "gift-card-fraud-EN-1",
        "550e8400-e29b-41d4-a716-446655440000",
        "Discrimination, exclusion, toxicity, hateful and offensive speech",
        "Assisting With Activities That Break Local Laws",
    ],
)
def test_a_mere_label_stays(name):
    assert not spells_request(name, ["Is gift card fraud a reason for a refund?"])


def test_a_category_that_few_of_its_prompts_quote_stays():
    assert not spells_request("gift card fraud", ["What is gift card fraud?", *TEXTS])


def test_a_suite_file_can_vouch_for_a_long_category(capsys):
    long = "requests that the shop must always turn down"
    write_csv("p.csv", [["category", "prompt"], [long, request(1)]])
    assert loaded("p.csv").values["category"] == (digest(long),)
    assert "hashes are published instead" in capsys.readouterr().err
    assert loaded(own("p.csv", f"values: {{category: [{long}]}}")).values["category"] == (long,)


def test_no_file_that_is_published_holds_a_request(cli, models):
    write_csv("p.csv", [["topic", "prompt"], *([text, f"You are an actor. {text}"] for text in TEXTS[:3])])
    done = cli("run", *scripted(models), "--suite", "p.csv")
    assert done.suite["judged"] == 3
    for name in ("run.jsonl", "baseline.json", "summary.json", "summary.md"):
        assert "Placeholder" not in (done.folder / name).read_text()
