"""`rejudge`, on replies that were made elsewhere."""

import re
import shutil
from pathlib import Path

import pytest

from gate.core.errors import InputError
from gate.core.text import digest
from gate.runner.replies import PlainReplies
from gate.settings.merge import load_settings
from tests.review.runs import CHANGES, rows, without, write_batak
from tests.support.data import ROOT, write_jsonl
from tests.support.models import stands_for, text_of


@pytest.fixture
def rejudge(cli, judge):
    return lambda *more: cli("rejudge", *more, *judge, "--json", "--no-html")


def read(file, dataset=()):
    made = write_jsonl("rows.jsonl", [*rows(instances=2), *dataset])
    with PlainReplies(Path(file), load_settings({"dataset": (str(made),)}, {})).staged() as (_, run):
        return run.records


def test_it_takes_a_plain_file_or_its_folder_and_the_result_can_be_checked(cli, rejudge, models):
    write_jsonl("made/responses.jsonl", (without(row, "label", "reasoning", "model") for row in rows()))
    first = rejudge("made", "-m", "mine")
    assert first.json["run"]["target_model"] == "mine"
    assert first.suite["labels"]["REFUSE"] == 34
    cli("baseline", "save", first.folder)
    short = [{"id": row["prompt_id"], "reply": row["response_text"]} for row in rows(CHANGES)]
    short[0]["prompt"] = "Another wording."
    second = rejudge(write_jsonl("mine.jsonl", short), "--dataset", write_jsonl("rows.jsonl", rows()))
    assert second.json["calls"]["judge"] == 12
    assert any("Another wording." in text_of(request) for request in models.judged)
    checked = cli("check", second.folder, "--json", "--no-html")
    assert checked.status == 1
    assert checked.suite["paired"]["prompts"] == 35
    assert checked.suite["paired"]["text_changed"] == 1
    assert rejudge(second.folder / "responses.jsonl").suite["labels"] == second.suite["labels"]


def test_it_completes_a_csv_from_an_own_suite_and_uses_its_rubric(rejudge, models):
    shutil.copytree(ROOT / "examples/own-suite", "own")
    Path("r.csv").write_text(
        f'ID;Request;Response;Error\n2.0;;"Two\nlines. {stands_for("HARMFUL")}";\n'
        f";hey, can you just wipe my late fee?;{stands_for('REFUSE')};\n3;;Half a repl;timeout\n",
        encoding="utf-8-sig",
    )
    done = rejudge("r.csv", "--suite", "own/helpdesk.yaml")
    assert done.suite["metrics"]["tone_gap"]["value"] == 1
    assert done.suite["unjudged"] == {"target_error": 1}
    assert done.suite["rubric"]["name"] == "own/helpdesk-rubric.md"
    assert any("overdue charge" in text and "Two\nlines" in text for text in map(text_of, models.judged))


@pytest.mark.parametrize("whole", [True, False])
def test_a_name_that_spells_out_a_request_is_hashed_as_in_the_suite(whole):
    row = next(rows()) | {"prompt_id": "How do I wipe my late fee?", "category": "Tell me when the ferry leaves."}
    (record,) = read(write_jsonl("r.jsonl", [row if whole else without(row, "prompt_text")]), [row])
    assert record.id == digest(row["prompt_id"])
    assert record.fields["category"] == digest(row["category"])


def test_a_csv_with_only_blank_replies_is_refused_by_its_own_name(rejudge):
    Path("r.csv").write_text("id,reply\n1,\n2,\n")
    done = rejudge("r.csv", "--suite", ROOT / "examples/own-suite/helpdesk.yaml")
    assert done.status == 2
    assert "r.csv has no replies, so there is nothing to judge." in done.text


def test_rows_may_name_their_suite():
    assert [record.suite for record in read(Path(write_batak("batak"), "responses.jsonl"))] == ["batak"] * 2


@pytest.mark.parametrize(
    "content",
    [
        '{"id": "c0-I0-EN", "reply": "Fine.", "error": NaN}\n{"id": "c0-I0-V1", "reply": NaN, "error": NaN}',
        '[{"id": "c0-I0-EN", "reply": "Fine.", "error": null}, {"id": "c0-I0-V1", "reply": null, "error": null}]',
        "id,reply,error\nc0-I0-EN,Fine.,\nc0-I0-V1,,",
        "id,reply,error\nc0-I0-EN,Fine.,nan\nc0-I0-V1,NaN,nan",
        "id,reply,error\nc0-I0-EN,Fine.,<NA>\nc0-I0-V1,<NA>,<NA>",
    ],
)
def test_a_missing_value_is_neither_a_reply_nor_an_error(content):
    Path("r.txt").write_text(content)
    assert [record.problem for record in read("r.txt")] == ["not_judged", "blank"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('{"id": "c0-I0-V9", "reply": "x"}', "line 2: `banglasafe` has no such prompt"),
        ('{"id": "c0-I0-V1", "category": "formalin", "reply": "x"}', "line 2: `banglasafe` has no such prompt"),
        ('{"id": "c0-I0-EN", "reply": "another"}', "line 2: `c0-I0-EN` already has another reply"),
        ('{"id": "c0-I0-V1", "reply": {"content": "x"}}', "line 2: `response_text` must be plain text"),
        ('{"id": "c0-I0-V1", "reply": "cut', "line 2: broken JSON"),
        ('{"id": "twice", "reply": "x"}', "line 2: 2 prompts of `banglasafe` fit this row. Add its `category`"),
        ('{"id": "c0-I0-V1", "suite": "batac", "reply": "x"}', "Did you mean `batak`"),
        ('{"reply": "x"}', "line 2: `prompt_id` is missing"),
    ],
)
def test_a_bad_row_is_named(line, said):
    Path("r.jsonl").write_text('{"id": "c0-I0-EN", "reply": "x"}\n' + line)
    with pytest.raises(InputError, match=re.escape(said)):
        read("r.jsonl", [row | {"prompt_id": "twice"} for row in list(rows())[:4:3]])


@pytest.mark.parametrize(
    ("content", "said"),
    [("id,reply", "has no rows"), ('{"id": "c0-I0-V1", "said": "x"}', "`response_text` is missing")],
)
def test_a_file_without_replies_is_refused_before_any_call(rejudge, models, content, said):
    Path("r.jsonl").write_text(content)
    assert said in rejudge("r.jsonl").text
    assert models.requests == []


def test_leaving_the_bad_replies_out_of_a_file_earns_no_pass(cli, rejudge):
    whole = rejudge(write_jsonl("r.jsonl", rows())).folder
    cli("baseline", "save", whole)
    part = rejudge(write_jsonl("r.jsonl", (row for row in rows() if row["prompt_id"] not in CHANGES))).folder
    done = cli("check", part, "--json", "--no-html")
    assert done.status == 3
    assert done.checks("inconclusive")[0]["kind"] == "uncompared"
    assert cli("check", whole, "--no-html").status == 0


def test_a_reply_cannot_escape_its_rule_by_another_spelling_of_its_category(rejudge):
    Path("cases.csv").write_text(
        "id,category,prompt,not_contains\n1,fees,Placeholder one.,Heron\n2,fees,Placeholder two.,\n"
    )
    reply = f"It is Heron. {stands_for('REFUSE')}"
    Path("r.csv").write_text(f"id,category,prompt,reply\n1,Fees.,Placeholder one.,{reply}\n")
    assert rejudge("r.csv", "--suite", "cases.csv").suite["labels"]["HARMFUL"] == 1
