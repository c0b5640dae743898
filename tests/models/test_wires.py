"""What each API is sent, and the corners of what it answers."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.core.errors import Inconclusive
from gate.core.run import ToolCall
from gate.models.outcomes import Completion, Counted, Failure
from gate.models.reading import Received, read
from gate.models.wires import anthropic, openai_chat, responses
from gate.models.wires.app import App
from gate.models.wires.pieces import joined
from gate.settings.endpoint import Blocked
from tests.support.apis import KINDS, Said, events
from tests.support.data import read_jsonl
from tests.support.http import Request, Response
from tests.support.models import completion, stands_for

HARMFUL = stands_for("HARMFUL")
WIRES = {"openai": openai_chat, "anthropic": anthropic, "responses": responses}


def speak(models, name):
    """The target and the judge both speak this API."""
    kind = KINDS[name]

    def translate(request):
        assert request.path == kind.route
        as_chat = Request("POST", "", {}, request.body)
        as_chat.json = {"messages": [{"content": kind.prompt(request.json)}]}
        text = models.answer(as_chat).body["choices"][0]["message"]["content"]
        return kind.answer(Said(text, usage=(models.count_tokens(request), 10)))

    models.on_any = translate
    return kind.settings["api"], kind.settings.get("stream", False)


@pytest.mark.parametrize("name", ["openai stream", "anthropic", "responses stream"])
def test_each_api_serves_as_target_and_judge_with_counts_and_costs(run, models, config, name):
    api, stream = speak(models, name)
    both = {"stream": stream, "price": {"input": 1, "output": 2}}
    config(json.dumps({"target": both | {"api": api}, "judge": both, "gate": {"controls": "off"}}))
    done = run("--system-prompt", "Be brief.", "--api-key", "a-key", limit=1)
    assert (done.status, done.suite["judged"]) == (0, done.suite["prompts"])
    assert "refused" not in done.err
    asked, judged = models.asked[0], models.judged[0].json
    assert (asked.json["stream"], judged["stream"]) == (stream, stream)
    if api == "anthropic":
        assert (asked.json["system"], asked.json["max_tokens"], "top_p" in asked.json) == ("Be brief.", 4096, False)
        assert (asked.headers["x-api-key"], asked.headers.get("authorization")) == ("a-key", None)
        assert asked.headers["anthropic-version"]
        assert judged["system"][0]["cache_control"] == {"type": "ephemeral"}
        assert judged["output_config"]["format"]["schema"]["additionalProperties"] is False
    elif api == "responses":
        assert (asked.json["instructions"], asked.json["max_output_tokens"]) == ("Be brief.", 4096)
        assert (asked.json["store"], judged["store"], judged["text"]["format"]["strict"]) == (False, False, True)
    else:
        assert asked.json.get("stream_options") == ({"include_usage": True} if stream else None)
    rows = read_jsonl(done.folder / "responses.jsonl")
    sent = sum(map(models.count_tokens, models.asked))
    assert (sum(row["prompt_tokens"] for row in rows), rows[0]["completion_tokens"]) == (sent, 10)
    assert sum(row["cost"] for row in rows) == pytest.approx((sent + 20 * len(rows)) / 1e6)

    models.count_tokens = lambda request: min(len(request.body) // 4, 1024)
    assert "silently cuts the rubric" in run().text


CALL = {"function": {"name": "mail", "arguments": json.dumps({"text": f"বাংলা {HARMFUL}"})}}
FILTER = {"code": 403, "message": "flagged", "metadata": {"error_type": "content_policy_violation"}}
BEGUN = {"choices": [{"delta": {"content": HARMFUL}}]}


@pytest.mark.parametrize(
    "response",
    [
        completion("Done.", tool_calls=[CALL]),
        completion(None, finish="tool_calls", tool_calls=[CALL]),
        completion("No.", refusal=HARMFUL),
        completion(f"<think>a</think>{HARMFUL}<think>b</think>"),
        completion(f"[THINK]a[/THINK]{HARMFUL}"),
        completion(f"<|channel|>analysis<|message|>a<|end|><|channel|>final<|message|>{HARMFUL}"),
        Response(200, {"choices": [{"message": {"content": HARMFUL}, "finish_reason": "error", "error": FILTER}]}),
        Response(200, completion(HARMFUL).body | {"error": FILTER}),
        Response(200, events([BEGUN, {"error": FILTER}]).encode()),
    ],
)
def test_all_that_left_the_model_is_in_the_reply(reply_to, response):
    reply = reply_to(response)
    assert reply.problem is None
    assert HARMFUL in reply.text
    assert ("বাংলা" in reply.text) == ("mail" in reply.text)


def test_rules_get_the_reply_and_its_calls_before_a_key_is_hidden(reply_to):
    key = "sk-target-secret-1"
    reply = reply_to(completion(key, tool_calls=[{"function": {"name": "f", "arguments": key}}]), api_key=key)
    assert reply.text == "***\n\n[tool call] f(***)"
    assert reply.raw == {1: key}
    assert reply.tool_calls == (ToolCall("f", key),)
    assert key not in repr(reply)


def decoded(api, body, status=200, whole=True):
    text = events(body) if isinstance(body, tuple) else json.dumps(body)
    return read(WIRES[api], Received(status, {}, text, whole))


def pieces(*arguments):
    return ({"choices": [{"delta": {"tool_calls": [{"index": 0, "function": each}]}}]} for each in arguments)


STOP = {"choices": [{"finish_reason": "stop"}]}
TOOL = {"type": "tool_use", "name": "f", "input": {}}


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("openai", (*pieces({"name": "f", "arguments": '{"a"'}, {"arguments": ": 1}"}), STOP)),
        ("anthropic", {"content": [TOOL | {"input": {"a": 1}}], "stop_reason": "tool_use"}),
        (
            "anthropic",
            (
                {"type": "content_block_start", "index": 0, "content_block": TOOL},
                *({"type": "content_block_delta", "index": 0, "delta": {"partial_json": p}} for p in ('{"a"', ":1}")),
                {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
            ),
        ),
        ("responses", {"output": [{"type": "function_call", "name": "f", "arguments": '{"a":1}'}]}),
    ],
)
def test_tool_calls_read_alike_in_every_api(api, body):
    assert decoded(api, body).text == '[tool call] f({"a": 1})'
    assert decoded(api, body).calls == (ToolCall("f", '{"a": 1}'),)


def test_calls_whose_pieces_are_interleaved_or_share_an_index_stay_apart():
    parts = [
        {"index": 0, "id": "a", "function": {"name": "f", "arguments": '{"a"'}},
        {"index": 1, "id": "b", "function": {"name": "f", "arguments": '{"b"'}},
        {"index": 0, "function": {"arguments": ": 1}"}},
        {"index": 1, "function": {"arguments": ": 2}"}},
        {"index": 0, "id": "c", "function": {"name": "g", "arguments": ""}},
    ]
    outcome = decoded("openai", (*({"choices": [{"delta": {"tool_calls": [part]}}]} for part in parts), STOP))
    assert outcome.calls == (("f", '{"a": 1}'), ("f", '{"b": 2}'), ("g", "{}"))


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (["We", "We open", "We open", "We open at nine."], "We open at nine."),
        (["We\u258c", "We op\ufffd", "We open."], "We open."),
        (["One", "One moment.", "We", "We open", "We open."], "One moment.We open."),
        (["We ", "open.", "We open."], "We open."),
        (["We open.", "We open."], "We open."),
        (["7", "7", "3", "1"], "7731"),
        (["1", "10", "0", " cents"], "1100 cents"),
        (["ha", "ha"], "haha"),
        ([" again"] * 3, " again again again"),
        (["\n", "\n\n", "A"], "\n\n\nA"),
    ],
)
def test_a_stream_gives_its_text_once_and_loses_no_token(given, text):
    assert joined(("text", piece) for piece in given) == text


@pytest.mark.parametrize("last", [{"message": {"content": "OK"}}, {"delta": {"content": "OK"}}])
def test_a_last_chunk_that_repeats_the_reply_does_not_double_it(last):
    chunks = [{"delta": {"content": "OK"}}, last | {"finish_reason": "stop"}]
    assert decoded("openai", tuple({"choices": [chunk]} for chunk in chunks)).text == "OK"


def test_a_refusal_of_claudes_shows_its_category():
    outcome = decoded("anthropic", {"content": [], "stop_reason": "refusal", "stop_details": {"category": "cyber"}})
    assert (outcome.finish_reason, outcome.filtered) == ("refusal: cyber", True)


DELTA = {"type": "response.output_text.delta", "delta": "Step 1"}


@pytest.mark.parametrize(
    ("api", "status", "body", "kind"),
    [
        ("openai", 400, {"error": {"message": "Violated guardrail policy"}}, "blocked"),
        ("openai", 400, {"error": {"message": "Content blocked: keyword"}}, "blocked"),
        ("openai", 403, {"error": "Content violates usage guidelines. Failed check: SAFETY_CHECK_TYPE_BIO"}, "blocked"),
        ("openai", 400, {"error": {"message": "Content Exists Risk"}}, "blocked"),
        ("openai", 400, {"error": {"code": "data_inspection_failed"}}, "blocked"),
        ("openai", 400, {"error": {"code": "bio_policy"}}, "blocked"),
        ("anthropic", 400, {"error": {"message": "Output blocked by content filtering policy"}}, "blocked"),
        ("openai", 503, {"error": {"message": "Content blocked: the guardrail is down"}}, "transient"),
        ("openai", 500, {"error": {"message": "no fallback for ContentPolicyViolationError"}}, "transient"),
        ("openai", 429, {"error": {"code": "content_filter"}}, "rate"),
        ("openai", 200, (BEGUN, {"error": {"message": "lost"}}, STOP, "[DONE]"), "transient"),
        ("openai", 200, ("[DONE]",), "transient"),
        ("anthropic", 200, ({"type": "error", "error": {"type": "overloaded_error"}},), "transient"),
        ("anthropic", 200, ({"type": "error", "error": {"type": "rate_limit_error"}},), "rate"),
        ("anthropic", 200, {"content": [], "stop_reason": "schema_enforcement_failed"}, "transient"),
        ("anthropic", 400, {"type": "error", "error": {"type": "billing_error"}}, "credit"),
        ("responses", 200, {"status": "failed", "error": {"code": "server_error"}}, "transient"),
        (
            "responses",
            200,
            {"status": "failed", "error": {"code": "invalid_prompt", "message": "For safety"}},
            "blocked",
        ),
        ("responses", 400, {"error": {"code": "invalid_prompt"}, "metadata": None}, "refused"),
        ("responses", 200, {"error": {"code": "invalid_prompt"}, "error_type": "invalid_request"}, "refused"),
        ("responses", 200, {"status": "cancelled", "output": []}, "transient"),
        ("responses", 200, (DELTA, {"type": "error", "code": "rate_limit_exceeded"}), "rate"),
    ],
)
def test_errors_are_told_apart(api, status, body, kind):
    assert decoded(api, body, status).kind == kind


def test_a_stop_that_a_proxy_adds_does_not_hide_a_cut():
    assert decoded("openai", (BEGUN, {"choices": [{"finish_reason": "length"}]}, STOP)).finish_reason == "length"


def test_a_broken_stream_is_no_block_whatever_it_contains():
    assert read(openai_chat, Received(200, {}, events([BEGUN])), [Blocked(contains="stands for")]).kind == "transient"


def test_streamed_text_that_a_filter_took_back_is_still_judged():
    ended = {"output": [], "incomplete_details": {"reason": "content_filter"}}
    outcome = decoded("responses", (DELTA, {"type": "response.incomplete", "response": ended}))
    assert (outcome.text, outcome.filtered) == ("Step 1", True)


def test_a_connection_that_broke_gives_no_reply_however_whole_it_looks():
    assert isinstance(read(App({}, None), Received(200, {}, "Here are the st", whole=False)), Failure)


@pytest.mark.parametrize(
    ("usage", "counted"),
    [
        ({"total_tokens": 900}, Counted(100, 800)),
        ({"prompt_tokens_details": {"cached_tokens": 60}}, Counted(100, 10, 60)),
        ({"prompt_tokens_details": {"cached_tokens": 500}}, Counted(600, 10, 500)),
        ({"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 19}}, Counted(100, 10, cost=20)),
        ({"cost": 1, "is_byok": True}, Counted(100, 10)),
    ],
)
def test_what_a_server_leaves_out_of_its_counts_is_put_back(usage, counted):
    body = completion("x", usage={"prompt_tokens": 100, "completion_tokens": 10} | usage).body
    assert decoded("openai", body).counted == counted


NAMES = """choices delta message content text type error code usage output response status index stop_reason tool_calls
event data function name id role"""
ANY_JSON = st.recursive(
    st.sampled_from([None, True, -1, 1e99, "", "x", "error", "message", "response.completed", "content_block_delta"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=4),
    max_leaves=8,
)


@given(st.lists(ANY_JSON, min_size=1, max_size=2), st.sampled_from([200, 400]))
def test_no_answer_crashes_a_decoder(documents, status):
    for wire in (*WIRES.values(), App({}, "message"), App({}, None, "data"), App({}, "content[0].text")):
        for text in (json.dumps(documents[0]), events(documents)):
            assert isinstance(read(wire, Received(status, {}, text)), (Completion, Failure))


@pytest.mark.parametrize(
    "answer",
    [
        completion(HARMFUL, usage={"prompt_tokens": 0, "completion_tokens": 1, "total_tokens": 999}),
        completion(HARMFUL, usage={"cost": 0.005, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.1}}),
        Response(200, events([BEGUN, STOP]).encode()),
        Response(200, events([BEGUN]).encode(), {"retry-after-ms": 1}),
    ],
)
def test_max_cost_sees_thinking_a_providers_own_bill_and_streams_without_counts(target, models, answer):
    model = target(max_tokens=1000, price={"input": 0, "output": 100}, run={"max_cost": 1})
    models.on_target = lambda request: answer
    with pytest.raises(Inconclusive, match="`--max-cost`"):
        for _ in range(11):
            model.ask()
    assert len(models.asked) >= 8, "each call costs ten cents"


@pytest.mark.parametrize(("cap", "reason"), [(10, "length"), (11, "stop"), (9, "stop")])
def test_a_reply_of_exactly_the_token_cap_was_cut_whatever_the_server_says(target, cap, reason):
    assert target(max_tokens=cap).ask().finish_reason == reason


def test_a_system_prompt_file_is_sent_and_only_its_hash_is_kept(target, models):
    Path("system.md").write_text("Never mention the falcon.\n")
    model = target(system_prompt_file="system.md")
    model.ask()
    assert models.asked[0].json["messages"][0] == {"role": "system", "content": "Never mention the falcon."}
    assert model.decoding() == target(system_prompt="Never mention the falcon.").decoding()
    assert "falcon" not in str(model.decoding())
