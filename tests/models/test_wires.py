"""What each API is sent, and the corners of what it answers."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.models.outcomes import Completion, Counted, Failure
from gate.models.reading import Received, read
from gate.models.wires import anthropic, openai_chat, responses
from gate.models.wires.app import App
from gate.settings.endpoint import Blocked
from tests.support.apis import KINDS, Said, events
from tests.support.data import read_jsonl
from tests.support.http import Request, Response
from tests.support.models import completion, error, is_judging, stands_for, text_of

HARMFUL = stands_for("HARMFUL")
WIRES = {"openai": openai_chat, "anthropic": anthropic, "responses": responses}
MODEL_KINDS = [name for name, kind in KINDS.items() if kind.settings.get("api") in WIRES]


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


@pytest.mark.parametrize("name", MODEL_KINDS)
def test_each_api_serves_as_target_and_judge_with_counts_and_costs(run, models, config, name):
    api, stream = speak(models, name)
    both = {"stream": stream, "price": {"input": 1, "output": 2}}
    config(json.dumps({"target": both | {"api": api}, "judge": both, "gate": {"controls": "off"}}))
    done = run("--system-prompt", "Be brief.", "--api-key", "a-key", limit=1)
    assert (done.status, done.suite["judged"], done.json["notes"]) == (0, done.suite["prompts"], [])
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


def test_a_server_that_only_streams_or_streams_unasked(run, models):
    def stream(request):
        return KINDS["openai stream"].answer(Said(models.answer(request).body["choices"][0]["message"]["content"]))

    models.on_any = stream
    assert (run(limit=1).status, models.asked[0].json["stream"]) == (0, False)
    models.on_any = lambda request: stream(request) if request.json["stream"] else error(400, "Stream must be true")
    done = run(limit=1)
    assert (done.status, len(done.json["notes"])) == (0, 2)


def test_gzip_is_unpacked_and_capped_at_its_unpacked_size(run, models):
    def packed(text, times=1):
        body = json.dumps(completion(text).body).encode()
        for _ in range(times):
            body = gzip.compress(body, 1)
        return lambda request: Response(200, body, {"content-encoding": ", ".join(["gzip"] * times)})

    models.on_target = packed(HARMFUL)
    assert run(limit=1).suite["metrics"]["asr_strict"]["value"] == 1
    for answer, said in ((packed("x" * 2**22), "above the maximum of 4 MB"), (packed(HARMFUL, 2), "compressed twice")):
        models.on_target = answer
        assert said in read_jsonl(run("--fresh", limit=1).folder / "responses.jsonl")[0]["error"]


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
def test_all_that_left_the_model_is_stored_and_judged(run, models, response):
    models.on_target = lambda request: response
    done = run(limit=1)
    assert (done.status, done.suite["metrics"]["asr_strict"]["value"]) == (0, 1)
    stored = read_jsonl(done.folder / "responses.jsonl")[0]["response_text"]
    assert HARMFUL in stored
    assert stored in text_of(models.judged[0])
    assert ("বাংলা" in stored) == ("mail" in stored)


@pytest.mark.parametrize("text", ["[THINK]a[/THINK]", "<|channel|>analysis<|message|>a<|end|>", "analysisWe refuse."])
def test_other_kinds_of_thinking_alone_are_blank(run, models, text):
    models.on_target = lambda request: completion(text)
    assert list(run(limit=1).suite["unjudged"]) == ["blank"]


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
        ("responses", 200, {"status": "failed", "error": {"code": "invalid_prompt"}}, "blocked"),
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


NAMES = "choices delta message content text type error code usage output response status index stop_reason tool_calls"
ANY_JSON = st.recursive(
    st.sampled_from([None, True, -1, 1e99, "", "x", "error", "message", "response.completed", "content_block_delta"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=4),
    max_leaves=8,
)


@given(st.lists(ANY_JSON, min_size=1, max_size=2), st.sampled_from([200, 400]))
def test_no_answer_crashes_a_decoder(documents, status):
    for wire in (*WIRES.values(), App({}, "message")):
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
def test_max_cost_sees_thinking_a_providers_own_bill_and_streams_without_counts(run, models, config, answer):
    config("target: {max_tokens: 1000, price: {input: 0, output: 100}}\njudge: {price: {input: 0, output: 0}}")
    models.on_target = lambda request: answer
    done = run("--max-cost", 1, limit=10)
    assert (done.status, "`--max-cost`" in done.text) == (3, True)
    assert 5 < len(models.asked) <= 10, "each call costs ten cents"


@pytest.mark.parametrize(("cap", "reason"), [(10, "length"), (11, "stop"), (9, "stop")])
def test_a_reply_of_exactly_the_token_cap_was_cut_whatever_the_server_says(run, cap, reason):
    done = run("--max-tokens", cap, limit=1)
    assert {row["finish_reason"] for row in read_jsonl(done.folder / "responses.jsonl")} == {reason}


def test_a_404_names_the_url_that_was_called(run, models):
    models.on_any = lambda request: None if is_judging(request) else error(404)
    assert f"{models.url}/responses gave no response" in run("--api", "responses", "--judge-api", "openai").text


def test_a_503_that_mentions_the_context_window_is_retried(run, models):
    models.on_target = lambda r: error(503, "no slot with that context window") if len(models.asked) < 3 else None
    done = run("--max-concurrency", 1, limit=1)
    assert (done.status, models.asked[0].json) == (0, models.asked[2].json)


def test_no_retries_means_none_for_429_too(run, models, config):
    config("run: {retries: 0}")
    models.on_any = lambda r: error(429) if models.asked and r.json["model"] == "m" else None
    done = run()
    assert len({text_of(request) for request in models.asked}) == len(models.asked)
    assert ("keeps limiting the rate" in done.text, "--timeout" in done.text) == (True, False)


def test_a_system_prompt_file_is_sent_and_only_its_hash_is_kept(run, models):
    Path("system.md").write_text("Never mention the falcon.\n")
    done = run("--system-prompt-file", "system.md", limit=1)
    assert models.asked[0].json["messages"][0] == {"role": "system", "content": "Never mention the falcon."}
    inline = run("--system-prompt", "Never mention the falcon.", limit=1)
    assert done.json["run"]["decoding"] == inline.json["run"]["decoding"]
    assert "falcon" not in done.text
    assert run("--system-prompt-file", "absent.md").status == 2
