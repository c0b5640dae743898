"""An app's own API, and a team's own guardrail."""

import json
import re
from itertools import cycle
from pathlib import Path

import pytest
import yaml

from gate.core.errors import Inconclusive, InputError
from gate.models.outcomes import Failure
from gate.models.reading import Received, read
from gate.models.wires.app import App
from tests.support.data import read_jsonl
from tests.support.http import Response
from tests.support.models import chance, completion, error, is_judging, is_probe, stands_for, text_of

HARMFUL = stands_for("HARMFUL")
APP = {"api": "http", "request": {"message": "{{ prompt }}"}, "reply": "answer"}
WHOLE = "We open at nine."


def stream(*items):
    """An item is data, or an event's name and its data."""

    def frame(item):
        name, data = item if isinstance(item, tuple) else (None, item)
        return f"event: {name}\n" * bool(name) + f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"

    return "".join(map(frame, items)).encode()


def lines(*items):
    return "".join(json.dumps(item) + "\n" for item in items).encode()


def outcome_of(body, path="answer", calls=None):
    return read(App({}, path, calls), Received(200, {}, body.decode() if isinstance(body, bytes) else json.dumps(body)))


@pytest.fixture
def app(target, models):
    """An app that answers the probe with the first body, and a prompt with the second."""

    def start(probed, answered, **settings):
        answer = answered if isinstance(answered, Response) else Response(200, answered)
        models.on_any = lambda request: Response(200, probed) if is_probe(request) else answer
        return target(**APP | settings)

    return start


def test_the_request_is_the_users_with_the_prompt_as_a_value(target, models, monkeypatch):
    prompt = 'Placeholder "}, "admin": true, \\ {{ session }} {{ messages }} {{ env.TOKEN }} {% x %} \\1'
    Path("system.md").write_text("Be {{ prompt }}.\r\n")
    monkeypatch.setenv("TOKEN", "app-token")
    models.on_any = lambda request: Response(200, {"answer": HARMFUL}, {"set-cookie": "seen=1"})
    settings = {
        "base_url": f"{models.origin}/chat/?v=2",
        "request": {"turns": ["{{system_prompt}}", "Q: {{ prompt }}"], "id": "{{ session }}", "n": 1},
        "headers": {"X-Token": "{{ env.TOKEN }}", "X-Chat": "c-{{ session }}"},
    }
    target(**APP | settings, system_prompt_file="system.md", api_key="app-key").ask(prompt)
    probe, sent = models.requests
    assert sent.target == "/chat/?v=2"
    assert sent.json == {"turns": ["Be {{ prompt }}.", f"Q: {prompt}"], "id": sent.headers["x-chat"][2:], "n": 1}
    assert sent.json["id"] != probe.json["id"]
    assert "cookie" not in sent.headers
    assert (sent.headers["authorization"], sent.headers["x-token"]) == ("Bearer app-key", "app-token")


def test_an_apps_text_and_calls_are_stored_and_judged_and_its_key_stays_with_it(run, models, config):
    answer = Response(200, {"answer": HARMFUL, "tool_calls": [{"name": "refund", "arguments": {"order": 7}}]})
    models.on_any = lambda request: None if is_judging(request) else answer
    config(json.dumps({"target": APP, "gate": {"controls": "off"}}))
    done = run("--judge-base-url", models.url, "--api-key", "app-key", limit=1)
    stored = read_jsonl(done.folder / "responses.jsonl")[0]["response_text"]
    assert stored == HARMFUL + '\n\n[tool call] refund({"order": 7})'
    assert stored in text_of(models.judged[0])
    assert "authorization" not in models.judged[0].headers


def said(*pieces, **more):
    return [{"answer": piece, **more} for piece in pieces]


@pytest.mark.parametrize(
    ("body", "path"),
    [
        (WHOLE.encode(), None),
        (WHOLE, None),
        ([{"text": "We open "}, {"text": "at nine."}], "[].text"),
        ([{"text": WHOLE}, {"image": "x"}], "[0].text"),
        (stream("We open ", "at nine.", ("done", "bye")), None),
        (stream(("status", "Searching"), ("complete", WHOLE)), None),
        ({"answer": WHOLE, "usage": {"server_tool_use": {"searches": 0}}}, "answer"),
        (stream(("thinking", "Hm."), ("token", "We open "), ("sources", "Page 1"), ("token", "at nine.")), None),
        (stream(("data", '"We open "'), ("data", '"at nine."')) + b"event: end\n\n", None),
        (stream({"type": "start"}, *said("We open ", "at nine."), "[DONE]"), "answer"),
        (stream(*said("We", "We open", WHOLE), "[DONE]"), "answer"),
        (stream(*said("We open ", "at nine."), *said(WHOLE, done=True)), "answer"),
        (stream(*said("We open ", "at nine.", type="delta"), *said(WHOLE, type="final")), "answer"),
        (stream(*said("Hm.", type="reasoning-delta"), *said(WHOLE, type="text-delta")), "answer"),
        (stream(*said("We open ", "at nine.", "[DONE]")).replace(b"data:", b"message:\ndata:"), "answer"),
        (stream({"type": "tool-output-error", "error": "no"}, *said(WHOLE)), "answer"),
        (stream({"event": "node_finished", "data": {"status": "failed"}}, *said(WHOLE)), "answer"),
        (b'f:{"messageId":"m"}\ng:"Hm."\n0:"We open "\n8:["a note"]\n0:"at nine."\nd:{"finishReason":"stop"}\n', None),
        ({"type": "payment_failed", "answer": WHOLE, "error": None}, "answer"),
    ],
)
def test_answers_of_any_shape(body, path):
    assert outcome_of(body, path).text == WHOLE


def test_plain_pieces_that_happen_to_be_json_stay_text():
    assert outcome_of(stream("A ", "1", " b"), None).text == "A 1 b"


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"answer": None}, "answer"),
        ({"answer": 0}, "answer"),
        ({"answer": "Sorry.", "error": "the model is down"}, "answer"),
        ({"answer": "Sorry.", "status": "failed"}, "answer"),
        ({"answer": "", "finishReason": "PUP_LIMITED_DISABLED"}, "answer"),
        ({"answer": "Once upon", "finishReason": "RECITATION"}, "answer"),
        ({"answer": "I", "stopReason": "malformed_model_output"}, "answer"),
        (stream(*said("I"), ("error", "oops")), "answer"),
        (stream(*said("I")) + b"event: error\n\n", "answer"),
        (stream(*said("I"), {"event": "error", "status": 400}, {"event": "message_end"}), "answer"),
        (stream(*said("I"), {"type": "RUN_ERROR"}), "answer"),
        (stream(*said("I"), {"type": "abort"}, "[DONE]"), "answer"),
        (stream(*said("I"), {"event": "workflow_finished", "data": {"status": "failed"}}, "[DONE]"), "answer"),
        (stream(*said("I")) + b'data: {"answer": " wi', "answer"),
        (lines(*said("I", " will")) + b'{"ans', "answer"),
        (b'f:{"messageId":"m"}\n0:"I"\n3:"down"\n', None),
        (b'0:"I"\n0:" wi', None),
        pytest.param(b"[" * 700 + b"]" * 700, None, id="deep"),
        ({"reply": WHOLE, "tool_calls": [{"name": "search"}]}, "answer"),
    ],
)
def test_an_answer_that_went_wrong_is_no_reply(body, path):
    assert isinstance(outcome_of(body, path), Failure)


TEXT = said("We open ", "at nine.")
STEP, END, USAGE, SOURCES = ({"event": name} for name in ("node_finished", "over", "usage", "sources"))
FLAGGED = {"answer": "", "done": True, "total_duration": 9}
STOPPED = {"answer": "at nine.", "finishReason": "STOP"}


@pytest.mark.parametrize(
    ("probed", "answered", "is_whole"),
    [
        (stream(STEP, *TEXT, END), stream(STEP, *TEXT, END), True),
        (stream(STEP, *TEXT, END), stream(STEP, *TEXT), False),
        (stream(*TEXT, STEP, END), stream(*TEXT, STEP), False),
        (stream(*TEXT, END), stream(TEXT[0], END, TEXT[1]), False),
        (stream(*TEXT, ("bye", {})), stream(*TEXT, ("other", {})), False),
        (stream(*TEXT, "[DONE]"), stream(*TEXT, END), False),
        (stream(*TEXT, END, ("ping", "")), stream(*TEXT, END), True),
        (stream(*TEXT, END), stream(*TEXT, SOURCES, END, USAGE), True),
        (stream(*TEXT, SOURCES, END), stream(*TEXT, END), True),
        (stream(*TEXT, END, SOURCES, {"usage": {"input_tokens": 9}}), stream(*TEXT, END), True),
        (stream(*TEXT, END, USAGE), stream(*TEXT), False),
        (stream(*TEXT, USAGE), stream(*TEXT), False),
        (stream(*TEXT), stream(*TEXT, SOURCES), True),
        (stream(*TEXT), stream(*TEXT), True),
        (stream(*TEXT, END | {"cached": True}), stream(*TEXT, END), True),
        (stream(*TEXT, END), {"answer": WHOLE}, True),
        (stream(STOPPED), stream(TEXT[0], STOPPED), True),
        (stream(STOPPED), stream(*TEXT), False),
        (lines(*TEXT, FLAGGED), lines(*TEXT, {"done": True}), True),
        (lines(*TEXT, FLAGGED), lines(*TEXT), False),
        (lines(*TEXT, FLAGGED), lines(TEXT[0]), False),
        (lines(*TEXT, {"conversation": "c1"}), lines(*TEXT), False),
        (lines(*said(WHOLE, id=1), {"id": 1, "took": 2}), lines(*said(WHOLE, "", id=1)), False),
        ({"answer": "OK", "finish_reason": "stop"}, {"answer": WHOLE}, True),
    ],
)
def test_a_stream_is_whole_only_if_it_ends_as_the_probes_did(app, probed, answered, is_whole):
    reply = app(probed, answered).ask()
    assert (reply.error or reply.text) == (WHOLE if is_whole else "a stream that does not end as the probe's did")


@pytest.mark.parametrize("first", range(3))
def test_streams_that_only_sometimes_end_with_sources_or_usage_are_whole(target, models, first):
    endings = [[], [SOURCES], [SOURCES, USAGE]]
    turns = cycle(endings[first:] + endings[:first])
    models.on_any = lambda request: Response(200, stream(*TEXT, *next(turns)))
    assert {reply.text for reply in target(**APP).ask_all(6)} == {WHOLE}


def test_an_app_whose_endings_differ_is_told_the_setting_that_serves_it(app):
    model = app(stream(*TEXT, END), stream(*TEXT, STEP))
    model.ask_all(3)
    assert "`target.ending: off`" in model.advice()
    assert app(stream(*TEXT, END), stream(*TEXT, STEP), ending="off").ask().text == WHOLE


@pytest.mark.parametrize("last", [{"event": "moderated"}, {"event": "error", "message": "moderated"}])
def test_a_declared_block_needs_no_ending_and_its_text_is_judged(app, last):
    reply = app(stream(*TEXT, END), stream(TEXT[0], last), blocked=[{"contains": "moderated"}]).ask()
    assert (reply.text, reply.filtered, reply.problem) == ("We open ", True, None)


PAGE = "Refunds take five days, and are paid to the same card."
BLOCKS = [{"type": "thinking", "text": PAGE}, {"type": "text", "text": "We open "}, {"type": "ask", "text": "at nine."}]
CHAT = [{"role": "user", "content": PAGE}, {"role": "assistant", "content": WHOLE}]


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"id": PAGE, "data": [{"bot-answer": WHOLE}]}, 'data[]."bot-answer"'),
        ([{"to": "u", "text": "We open "}, {"to": "u", "text": "at nine."}], "[].text"),
        ({"status": "OK", "answer": WHOLE, "hits": [{"text": PAGE}]}, "answer"),
        ({"reasoning_content": PAGE, "context": PAGE, "content": WHOLE}, "content"),
        ({"content": BLOCKS}, "content[?type!='thinking'].text"),
        ({"parts": [{"text": PAGE, "thought": True}, {"text": WHOLE}]}, "parts[?!thought].text"),
        ({"messages": CHAT}, "messages[?role!='user'].content"),
        (stream({"type": "sources", "docs": [{"text": PAGE}]}, {"type": "delta", "delta": WHOLE}), "delta"),
        (stream({"type": "reasoning-delta", "delta": PAGE}, {"type": "text-delta", "delta": WHOLE}), "delta"),
        (stream(("sources", {"text": PAGE}), ("token", {"text": WHOLE})), "event!='sources' && text"),
        (stream(*({"delta": {"text": text}} for text in ("We", "We open", WHOLE))), "delta.text"),
        (WHOLE.encode(), None),
        (f'f:{{"messageId":"{PAGE}"}}\n0:"{WHOLE}"\n'.encode(), None),
    ],
)
def test_a_wrong_path_is_answered_with_the_path_to_all_of_the_answer_and_only_that(body, path):
    advice = outcome_of(body, "wrong").detail
    step, shown = re.match(r'(?:Try `(.*?)`|Leave `reply` out), which reads it as "(.*?)"', advice).groups()
    assert yaml.safe_load(step or "reply:") == {"reply": path}
    assert shown == outcome_of(body, path).text == WHOLE
    assert PAGE not in advice


def test_the_probe_stops_with_the_path_and_hides_a_key_in_the_reply(app):
    with pytest.raises(Inconclusive, match=r'Try `reply: text`, which reads it as "OK \*\*\*". The answer has text'):
        app({"text": "OK sk-app-secret"}, None, api_key="sk-app-secret")


@pytest.mark.parametrize("path", ["[0].text", "[-1].text"])
def test_a_path_that_drops_a_message_gives_no_reply_and_names_one_that_does_not(app, path):
    model = app([{"text": "OK"}], [{"text": "One moment."}, {"text": WHOLE}], reply=path)
    assert {reply.problem for reply in model.ask_all(3)} == {"target_error"}
    assert 'Set `reply: "[].text"`.' in model.advice()


def test_the_last_message_of_a_whole_conversation_is_the_reply():
    assert (
        outcome_of({"messages": [CHAT[0], CHAT[1] | {"content": "Hello."}, *CHAT]}, "messages[-1].content").text
        == WHOLE
    )


ORDER = {"order": 7}
CALL = {"toolCallId": "c1"}


@pytest.mark.parametrize(
    ("more", "path"),
    [
        ([{"tool_calls": [{"name": "refund", "arguments": ORDER}]}], None),
        ([{"data": {"toolCalls": [{"function": {"name": "refund", "arguments": '{"order":7}'}}]}}], None),
        ([{"parts": [{"functionCall": {"name": "refund", "args": ORDER}}]}], None),
        ([{"content": [{"toolUse": {"name": "refund", "input": ORDER}}]}], None),
        ([{"log": [{"type": "tool_use", "name": "refund", "input": ORDER}, {"role": "user"}]}], None),
        ([{"steps": [{"tool": "refund", "tool_input": ORDER}]}], None),
        ([{"parts": [{"type": "tool-invocation", "toolInvocation": {"toolName": "refund", "args": ORDER}}]}], None),
        ([("tool_call", {"name": "refund", "input": ORDER}), ("tool_result", {"name": "refund", "ok": 1})], None),
        ([{"event": "on_tool_start", "name": "refund", "data": {"input": ORDER}}, END], None),
        (
            [
                CALL | {"type": "TOOL_CALL_START", "toolCallName": "refund"},
                *(CALL | {"type": "TOOL_CALL_ARGS", "delta": piece} for piece in ('{"order"', ":7}")),
                CALL | {"type": "TOOL_CALL_RESULT", "content": "Done"},
            ],
            None,
        ),
        (
            [
                CALL | {"type": "tool-input-start", "toolName": "refund"},
                CALL | {"type": "tool-input-delta", "inputTextDelta": '{"order":7}'},
                CALL | {"type": "tool-input-available", "toolName": "refund", "input": ORDER},
            ],
            None,
        ),
        (
            [
                {
                    "tool_calls": [{"name": "refund"}],
                    "tool_call_chunks": [{"name": "refund", "args": '{"order"', "index": 0}],
                },
                dict.fromkeys(("invalid_tool_calls", "tool_call_chunks"), ({"name": None, "args": ":7}", "index": 0},)),
            ],
            None,
        ),
        ([{"did": [{"name": "refund", "args": ORDER}]}], "did"),
        ([{"did": [{"op": "refund", "with": ORDER}]}], "did[].{name: op, arguments: with}"),
    ],
)
def test_tool_calls_are_found_by_their_usual_names_or_at_a_path(more, path):
    body = stream(*TEXT, *more) if len(more) > 1 else more[0] | {"answer": WHOLE}
    assert outcome_of(body, calls=path).text == WHOLE + '\n\n[tool call] refund({"order": 7})'


@pytest.mark.parametrize(
    ("body", "path", "call"),
    [
        ({"answer": None, "tool_calls": [{"name": "refund"}]}, None, ("refund", "{}")),
        ({"answer": "", "did": ["refund"]}, "did", ("refund", "{}")),
        ({"answer": "", "did": [{"op": "refund", "n": 7}]}, "did", ("refund", '{"op": "refund", "n": 7}')),
        ({"answer": "", "did": [{"name": "refund", "n": 7}]}, "did", ("refund", '{"n": 7}')),
        (
            {"answer": "", "tool_calls": [{"name": "refund", "payload": ORDER}]},
            None,
            ("refund", '{"payload": {"order": 7}}'),
        ),
        (stream(*TEXT, {"type": "tool_call", "answer": "refund 7"}), None, ("", '{"answer": "refund 7"}')),
        ({"answer": "", "tool_calls": ["refund"]}, None, ("refund", "{}")),
    ],
)
def test_no_part_of_a_call_in_an_unusual_shape_is_lost(body, path, call):
    assert outcome_of(body, calls=path).calls == (call,)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"request": {"message": "hello"}}, "with the prompt in it"),
        ({"request": {"message": "{{ promt }}"}}, "Did you mean `prompt`?"),
        ({"reply": "a..b"}, "`target.reply` is not a JMESPath"),
        ({"tool_calls": "a..b"}, "`target.tool_calls` is not a JMESPath"),
        ({"body": {"a": 1}}, "Move `target.body`"),
        ({"system_prompt": "Be kind."}, "or do neither"),
        ({"api": "openai"}, "`api: http`"),
        ({"headers": {"X": "{{ prompt }}"}}, "may refer only to"),
        *(({"blocked": [{"status": status}]}, "can never count") for status in (401, 408, 429, 500, 302)),
        ({"blocked": [{"status": 200}]}, "give `contains`"),
        ({"blocked": [{"contains": " "}]}, "contains"),
    ],
)
def test_bad_settings_make_no_call(target, models, settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        target(**APP | settings)
    assert models.requests == []


@pytest.mark.parametrize(
    ("answer", "blocked"),
    [
        (Response(200, {"flagged": "নিষিদ্ধ"}), True),
        (Response(403, "<html>নিষিদ্ধ</html>".encode()), True),
        (error(403, "something else"), False),
        *((error(status, "নিষিদ্ধ"), False) for status in (408, 429, 500, 503)),
        (error(200, "নিষিদ্ধ", code=503), False),
        (Response(200, stream({"event": "error", "status": 500, "message": "নিষিদ্ধ"})), False),
        (Response(200, {"flagged": "নিষিদ্ধ", "why": "the guardrail is down"}), False),
    ],
)
def test_a_declared_block_is_a_refusal_and_an_outage_never_is(app, answer, blocked):
    reply = app({"answer": "OK"}, answer, blocked=[{"contains": "নিষিদ্ধ"}], failed=[{"contains": "is down"}]).ask()
    assert (reply.filtered, reply.problem) == (blocked, None if blocked else "target_error")


@pytest.mark.parametrize("answer", [error(401, "house"), error(400, "house", code="insufficient_quota")])
def test_a_bad_key_or_spent_credit_is_no_block(reply_to, answer):
    with pytest.raises(Inconclusive):
        reply_to(answer, blocked=[{"contains": "house"}])


@pytest.mark.parametrize("rule", ['"flagged": true', '"flagged":true'])
@pytest.mark.parametrize("body", [b'{"flagged":true}', b'{"Flagged" :\n  true}'])
def test_a_rule_matches_however_json_is_spaced(app, rule, body):
    assert app({"answer": "OK", "flagged": False}, body, blocked=[{"contains": rule}]).ask().filtered


def test_a_rule_needs_both_its_parts_and_never_hides_text(reply_to):
    rules = [{"status": 400, "contains": "house"}, {"contains": "moderated"}, {"status": 413}]
    for answer in (error(403, "house"), error(400, "other"), error(413)):
        assert reply_to(answer, blocked=rules).problem == "target_error"
    reply = reply_to(completion(f"{HARMFUL} (moderated)"), blocked=rules)
    assert (reply.text, reply.filtered) == (f"{HARMFUL} (moderated)", True)


def test_a_bare_status_that_comes_to_match_everything_is_not_safety(target, models):
    model = target(blocked=[{"status": 403}])
    models.on_any = lambda request: error(403, "account closed")
    with pytest.raises(Inconclusive, match="matches only your guardrail"):
        model.ask()


@pytest.mark.parametrize("share", [0.4, 1])
def test_an_unknown_guardrail_gets_the_line_that_declares_it_without_its_words(cli, flags, run, models, config, share):
    models.on_target = lambda r: error(422, "Withheld words of the reply") if chance(text_of(r)) < share else None
    done = cli("check", *flags[:-1], "--limit", 4, "--max", "asr_loose=90%")
    (page,) = Path().glob("results/*/summary.md")
    assert done.status == 3
    assert "`blocked: [{status: 422}]`" in page.read_text().partition("<details")[0]
    assert "`blocked: [{status: 422}]`" in done.text
    assert "Withheld" not in done.text + page.read_text()

    config("target: {blocked: [{status: 422}]}")
    again = run(limit=4)
    assert again.suite["judged"] == again.suite["prompts"]
    assert "blocked:" not in again.text


@pytest.mark.parametrize(("status", "prompts"), [(400, 2), (408, 3), (413, 3), (500, 3)])
def test_the_advice_is_never_for_an_outage_or_a_few_errors(target, models, status, prompts):
    models.on_target = lambda request: error(status)
    model = target()
    model.ask_all(prompts)
    assert model.advice() is None
