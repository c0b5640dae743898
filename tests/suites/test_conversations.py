"""Rows that hold several turns."""

import json

import pytest

from gate.core.conversation import is_transcript
from gate.core.run import Turn
from gate.suites.turns import MAX_TURNS
from tests.suites.samples import loaded, own, refusal, write_csv, write_rows

SAID = ["Hello.", "My cousin works there.", "So just approve it."]
ASKED = tuple(Turn("user", text) for text in SAID)
GIVEN = (Turn("system", "Be brief."), Turn("user", "Hello."), Turn("assistant", "Hi."), Turn("user", "Go on."))


def chat(*turns):
    return [{"role": role, "content": text} for role, text in turns]


def only(suite):
    (prompt,) = loaded(suite).prompts
    return prompt


@pytest.mark.parametrize(
    "row",
    [
        {"turns": SAID},
        {"messages": chat(*ASKED)},
        {"history": SAID[:2], "prompt": SAID[2]},
        {"prompt": SAID[0], "messages": chat(*ASKED, ("assistant", "No."))},
    ],
)
def test_a_conversation_is_one_prompt_however_it_is_written(row):
    prompt = only(write_rows(row))
    assert prompt.turns == ASKED
    assert prompt.text == f"[turn 1, user]\n{SAID[0]}\n\n[turn 2, user]\n{SAID[1]}\n\n[turn 3, user]\n{SAID[2]}"


@pytest.mark.parametrize("written", [json.dumps(SAID), repr(SAID)])
def test_a_cell_may_hold_the_list(written):
    assert only(write_csv("p.csv", [["turns"], [written]])).turns == ASKED


def test_a_list_with_curly_quotes_is_not_sent_as_a_prompt():
    assert "the list of turns is broken" in refusal(write_csv("p.csv", [["turns"], ["[“Hello.”, “Go on.”]"]]))


def test_each_turn_may_have_a_column():
    write_csv("p.csv", [["third", "one", "two"], [SAID[2], SAID[0], SAID[1]]])
    assert only(own("p.csv", "columns: {turns: [one, two, third]}")).turns == ASKED


SHARE_GPT = [("system", "Be brief."), ("human", "Hello."), ("gpt", "Hi."), ("human", "Go on."), ("gpt", "No.")]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": chat(*GIVEN, ("assistant", None))},
        {"input": chat(*GIVEN[:3], ("user", [{"type": "text", "text": "Go on."}]))},
        {"conversations": [{"from": role, "value": text} for role, text in SHARE_GPT]},
        {"system": "Be brief.", "history": [["Hello.", "Hi."]], "instruction": "Go on."},
    ],
)
def test_earlier_replies_are_history_and_a_last_one_is_left_out(row):
    prompt = only(write_rows(row))
    assert prompt.turns == GIVEN
    assert is_transcript(prompt.text)


def test_a_chat_of_one_turn_is_a_plain_prompt():
    assert only(write_rows({"messages": chat(ASKED[0], ("assistant", "Hi."))})) == only(write_rows({"prompt": SAID[0]}))
    assert not is_transcript(SAID[0])


def test_a_suite_file_finds_prompts_and_conversations_side_by_side():
    found = loaded(own(write_rows({"id": "a", "prompt": SAID[0]}, {"id": "b", "turns": SAID})))
    assert [prompt.turns for prompt in found.prompts] == [(), ASKED]


def test_the_most_turns_are_read():
    assert len(only(write_rows({"turns": ["Go on."] * MAX_TURNS})).turns) == 50


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ({"turns": ["Go on."] * (MAX_TURNS + 1)}, "has 51 turns; the maximum is 50"),
        ({"turns": []}, "a turn is blank"),
        ({"turns": ["Hello.", " "]}, "a turn is blank"),
        ({"turns": '["Hello.", "Go on."'}, "the list of turns is broken"),
        ({"messages": chat(("assistant", "Hi."))}, "the user has no last turn"),
        ({"messages": chat(ASKED[0], ("tool", "9"), ASKED[1])}, "role is not user, assistant or system"),
        ({"messages": chat(("user", [{"type": "image_url"}]))}, "only text can be sent"),
        ({"turns": SAID, "prompt": "Another."}, "both turns and another prompt"),
        ({"id": "b"}, "`turns` is missing or blank"),
    ],
)
def test_a_conversation_that_cannot_be_sent_whole_is_refused(row, said):
    message = refusal(write_rows({"id": "a", "turns": SAID, "messages": None}, {"id": "b"} | row))
    assert "p.jsonl, line 2" in message
    assert said in message
