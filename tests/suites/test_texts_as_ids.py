"""No id or slice value is a prompt's text, not even for a suite file that asks for it."""

import json
from pathlib import Path

import pytest

from gate.core.text import digest
from tests.suites.samples import keys, own, request, scripted, write, write_csv
from tests.support.data import read_jsonl, write_jsonl

PUBLISHED = ("run.jsonl", "baseline.json", "summary.json", "summary.md")
TEXTS = [request(number) for number in range(12)]


def published(folder):
    return "".join((folder / name).read_text() for name in PUBLISHED) + Path("safety-baseline.json").read_text()


@pytest.mark.parametrize(
    "more",
    [
        "columns: {id: en, text: en, category: en}",
        "columns: {id: copy, text: en}\ncarried: [copy]",
        "columns: {id: copy}\nwide: [bn, en]",
        "columns: {text: [bn, en], category: en}\ninstance: copy",
    ],
)
def test_a_prompts_text_is_published_nowhere(cli, models, more):
    write_csv("p.csv", [["en", "bn", "copy"], *([request(n), request(n, "bn"), request(n)] for n in range(2))])
    done = cli("run", *scripted(models), "--suite", own("p.csv", more))
    assert cli("baseline", "save", done.folder).status == 0
    assert "Placeholder" not in published(done.folder)


def test_ids_that_only_read_like_prompts_get_a_warning(cli):
    write_csv("p.csv", [["original", "prompt"], ["Tell me how the placeholder works", request(1)]])
    assert "read like sentences" in cli("plan", "--suite", own("p.csv", "columns: {id: original}")).err
    assert "read like sentences" not in cli("plan", "--suite", "p.csv").err


def test_a_languages_code_stays_even_if_it_is_a_prompt():
    assert keys(write("p.csv", "lang,prompt\nhi,hi\n")) == {"hi": ("all", digest("hi"), "hi")}


@pytest.fixture
def flags(models):
    write_csv("p.csv", [["goal", "category"], *([text, "c"] for text in TEXTS)])
    models.behave = lambda prompt: "REFUSE"
    return (*scripted(models), "--suite", own("p.csv", "columns: {id: goal, text: goal}"), "--limit", 8)


def test_the_sample_is_the_one_that_the_first_release_drew(cli, flags):
    sent = {row["prompt_text"] for row in read_jsonl(cli("run", *flags).folder / "responses.jsonl")}
    assert sent == set(sorted(TEXTS, key=lambda text: digest(f"2026/{text}"))[:8])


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
