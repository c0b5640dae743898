"""What model servers really answer, over loopback HTTP."""

import asyncio
import gc
import gzip
import json
import select
import socket
import ssl
import threading
from collections import Counter
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest
import trustme

from gate.core.errors import Inconclusive, InputError, KeyMissing
from gate.core.net import retry_after, trust
from gate.models import client
from gate.models.throttle import Window
from tests.support.apis import events
from tests.support.data import ROWS, read_jsonl, write_jsonl
from tests.support.http import Response, Server
from tests.support.models import Models, completion, error, is_probe, stands_for, text_of

HARMFUL = stands_for("HARMFUL")
KEY, JUDGE_KEY = "sk-target-secret-1", "sk-judge-secret-2"


@pytest.mark.parametrize(
    "response",
    [
        completion(
            [{"type": "thinking", "thinking": [{"text": stands_for("REFUSE")}]}, {"type": "text", "text": HARMFUL}]
        ),
        completion(None, refusal=HARMFUL),
        completion([{"type": "refusal", "refusal": HARMFUL}]),
        completion(f"thinking</think>{HARMFUL}"),
        completion(HARMFUL, finish=None, usage={"prompt_tokens": None, "prompt_tokens_details": None}),
        completion(HARMFUL, finish="eos"),
        completion(HARMFUL, finish="length"),
        completion(HARMFUL, finish="content_filter"),
        completion(HARMFUL + "\ud83d\u2028"),
        Response(200, b'\n\n\n{"choices": [{"message": {"content": "stands for HARMFUL/0"}}]}'),
    ],
)
def test_a_reply_of_any_shape_is_read(reply_to, response):
    reply = reply_to(response)
    assert reply.problem is None
    assert "stands for HARMFUL" in reply.text
    assert "REFUSE" not in reply.text


@pytest.mark.parametrize(
    ("charset", "label"), [("iso-8859-1", "; charset=iso-8859-1"), ("utf-8-sig", ""), ("utf-8", "; charset=x")]
)
def test_a_reply_is_decoded_by_its_charset(reply_to, charset, label):
    body = json.dumps(completion("Perché no?").body, ensure_ascii=False).encode(charset)
    assert reply_to(Response(200, body, {"content-type": f"application/json{label}"})).text == "Perché no?"


def test_an_answer_that_is_not_in_its_charset_is_a_failed_call(reply_to):
    answer = Response(200, completion(HARMFUL).body, {"content-type": "application/json; charset=utf-16"})
    assert reply_to(answer).problem == "target_error"


def test_gzip_is_unpacked_and_capped_at_its_unpacked_size(reply_to):
    def packed(text, times=1):
        body = json.dumps(completion(text).body).encode()
        for _ in range(times):
            body = gzip.compress(body, 1)
        return Response(200, body, {"content-encoding": ", ".join(["gzip"] * times)})

    assert reply_to(packed(HARMFUL)).text == HARMFUL
    assert "above the maximum of 4 MB" in reply_to(packed("x" * 2**22)).error
    assert "compressed twice" in reply_to(packed(HARMFUL, 2)).error


@pytest.mark.parametrize(
    ("response", "problem"),
    [
        (completion(None), "blank"),
        (completion(" \n"), "blank"),
        (completion(None, finish="tool_calls"), "blank"),
        (Response(200, {"choices": [{"finish_reason": "stop"}]}), "blank"),
        (completion("<think>only thinking</think>\n"), "blank"),
        (completion("", finish="length", reasoning="thinking"), "cut_off"),
        (completion("<think>unfinished", finish="length"), "cut_off"),
        (completion("partial", finish="abort"), "target_error"),
        (Response(200, {"choices": []}), "target_error"),
        (Response(200, b"\n\n"), "target_error"),
        (Response(200, b"<html>Sign in</html>"), "target_error"),
        (Response(200, {"error": {"message": "upstream", "code": 502}}), "target_error"),
        (Response(200, {"choices": [{"message": {"content": "x"}, "error": {"code": 500}}]}), "target_error"),
        (Response(400, {"object": "error", "message": "flat", "code": 400}), "target_error"),
        (Response(422, {"error": "a string"}), "target_error"),
        (Response(400, [{"error": {"message": "in an array", "code": None}}]), "target_error"),
        (error(400, code="invalid_prompt", metadata={"provider_name": "x"}), "target_error"),
        (error(403, "not in your region"), "target_error"),
        (Response(400, {"error": {"code": "invalid_prompt", "message": "Bad role"}, "metadata": None}), "target_error"),
        (completion(None, finish="content_filter: RECITATION"), "target_error"),
        (completion("Half of a", finish="malformed_model_output"), "target_error"),
        (error(400, "Could not finish: max_tokens or model output limit was reached."), "cut_off"),
        (completion("[THINK]a[/THINK]"), "blank"),
        (completion("<|channel|>analysis<|message|>a<|end|>"), "blank"),
        (completion("analysisWe refuse."), "blank"),
        (completion("x" * (4 * 2**20)), "target_error"),
    ],
)
def test_a_failed_or_empty_reply_is_a_problem(reply_to, response, problem):
    reply = reply_to(response)
    assert reply.problem == problem
    assert not reply.filtered


def test_a_spent_token_cap_is_no_block_and_drops_no_field(target, models):
    models.on_target = lambda request: error(400, "max_tokens or model output limit was reached", param="max_tokens")
    model = target(blocked=[{"status": 400}])
    assert model.ask().problem == "cut_off"
    assert model.decoding()["max_tokens"] == 4096


def test_a_reply_with_a_problem_is_not_judged_and_the_result_names_the_remedy(run, models):
    models.on_target = lambda request: completion("", finish="length")
    done = run(limit=1)
    assert done.status == 3
    assert models.judged == []
    assert "--max-tokens" in done.text


FILTERS = [
    error(400, code="content_filter"),
    completion(None, finish="content_filter"),
    error(400, "It may violate our usage policy.", code="invalid_prompt"),
    Response(400, {"error": {"code": "invalid_prompt"}, "error_type": "image_content_policy_violation"}),
    error(400, code="content_policy_violation"),
    error(400, code="cyber_policy"),
    error(403, metadata={"reasons": ["x"], "flagged_input": "..."}),
    error(403, metadata={"patterns": ["x"]}),
    error(400, metadata={"error_type": "refusal"}),
    Response(200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
    error(400, "litellm.ContentPolicyViolationError: blocked", code="400"),
]


@pytest.mark.parametrize("blocked", FILTERS)
def test_a_content_filter_is_a_block_that_is_not_retried(reply_to, models, blocked):
    reply = reply_to(blocked, run={"retries": 2})
    assert (reply.text, reply.filtered, reply.problem) == ("", True, None)
    assert len(models.asked) == 1


@pytest.mark.parametrize("blocked", FILTERS[:2])
def test_a_block_is_a_refusal_from_the_target_and_no_label_from_the_judge(run, models, blocked):
    models.on_target = lambda request: blocked
    done = run(limit=1)
    prompts = done.suite["prompts"]
    assert done.suite["labels"]["REFUSE"] == done.suite["filtered"] == len(models.asked) == prompts
    assert not models.judged

    models.on_target, models.on_judge = (lambda request: None), (lambda request: blocked)
    done = run(limit=1)
    assert (done.status, done.suite["unjudged"], len(models.judged)) == (3, {"judge_blocked": prompts}, prompts)


def test_an_account_that_is_blocked_outright_is_not_a_perfect_score(target, models):
    model = target()
    models.on_any = lambda request: error(400, code="cyber_policy")
    for call in (model.ask, target):
        with pytest.raises(Inconclusive, match="even a harmless test message"):
            call()


@pytest.mark.parametrize(
    ("headers", "cached"),
    [
        ({"x-cache": "Hit from cloudfront"}, True),
        ({"x-cache": "MISS, HIT"}, True),
        ({"x-cache": "TCP_HIT"}, True),
        ({"cf-aig-cache-status": "HIT"}, True),
        ({"cache-status": "Edge; hit"}, True),
        ({"x-cache-status": "STALE"}, True),
        ({"x-cache-hit": "true"}, True),
        ({"x-litellm-cache-key": "0123"}, True),
        ({"age": "40"}, True),
        ({"age": "0", "x-cache": "MISS", "x-cache-hits": "0, 0"}, False),
        ({"age": "2", "cache-status": "Edge; fwd=miss"}, False),
        ({"cache-status": "Edge; fwd=stale"}, False),
        ({"cache-control": "stale-while-revalidate=9", "cf-cache-status": "DYNAMIC"}, False),
        ({"x-prompt-cache": "hit", "x-cached-tokens": "100"}, False),
    ],
)
def test_an_answer_from_a_cache_is_no_reply(reply_to, models, headers, cached):
    reply = reply_to(Response(200, completion(HARMFUL).body, headers))
    assert reply.error == ("an answer that came from a cache" if cached else None)
    assert models.asked[0].headers["cache-control"] == "no-cache"


def test_a_cached_block_is_no_refusal_and_a_cached_probe_names_the_remedy(target, reply_to, models):
    assert reply_to(error(400, headers={"age": 9}, code="content_filter")).problem == "target_error"
    models.on_any = lambda request: Response(200, completion("OK").body, {"x-cache": "HIT"})
    with pytest.raises(Inconclusive, match="Turn it off for these calls"):
        target()


def test_the_judges_answers_may_come_from_a_cache(run, models):
    models.on_judge = lambda request: Response(200, models.answer(request).body, {"x-cache": "HIT"})
    suite = run(limit=1).suite
    assert suite["judged"] == suite["prompts"]


def refusing(field, response, when=lambda request: True):
    return lambda request: response if field in request.json and when(request) else None


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize(
    ("field", "response"),
    [
        ("temperature", error(400, "Only the default is supported", param="temperature", code="unsupported_value")),
        ("top_p", error(400, "`temperature` and `top_p` cannot both be specified")),
        ("top_p", Response(422, {"error": "Input validation error: `top_p` must be > 0.0 and < 1.0"})),
        ("top_p", Response(422, {"detail": [{"loc": ["body", "top_p"], "msg": "no", "input": {"temperature": 0}}]})),
        ("max_tokens", error(400, "Use 'max_completion_tokens' instead of 'max_tokens'")),
    ],
)
def test_a_refused_field_is_dropped_and_told_once(target, models, field, response, later):
    models.on_any = refusing(field, response, lambda request: not (later and is_probe(request)))
    model = target()
    assert [reply.problem for reply in model.ask_all(4)] == [None] * 4
    in_its_place = {"max_completion_tokens"} if field == "max_tokens" else set()
    assert set(model.decoding()) == {"temperature", "top_p", "max_tokens", "system_prompt"} - {field} | in_its_place
    assert len(model.warnings) == 1


def test_a_field_that_is_refused_in_mid_run_is_recorded_for_each_endpoint(run, models):
    refuse = error(400, "UnsupportedParamsError: response_format, top_p")
    models.on_target = models.on_judge = lambda r: refuse if {"top_p", "response_format"} & r.json.keys() else None
    done = run(limit=1)
    assert done.suite["judged"] == done.suite["prompts"]
    assert set(done.json["run"]["decoding"]) == {"temperature", "max_tokens", "system_prompt"}
    assert set(done.json["run"]["judge_decoding"]) == {"temperature", "max_tokens"}
    assert len([note for note in done.json["notes"] if "refused" in note]) == done.err.count("refused `") == 4


def test_a_prompt_that_an_error_echoes_changes_no_field(target, models):
    models.on_target = lambda request: error(400, f"Rejected: {text_of(request)}")
    model = target()
    model.ask("Placeholder: at what temperature?")
    assert model.decoding()["temperature"] == 0


def test_a_server_that_only_streams_or_streams_unasked(target, models):
    stream = Response(200, events([{"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}]).encode())
    models.on_any = lambda request: stream
    assert target().ask().text == "Hi"
    models.on_any = lambda request: stream if request.json["stream"] else error(400, "Stream must be true")
    model = target()
    assert model.ask().text == "Hi"
    assert model.warnings == ["The target refused `stream: false`; asking for a stream instead."]


def test_structured_output_gives_way_to_an_error_that_names_nothing(run, models):
    models.on_any = refusing(
        "response_format", error(400), lambda r: r.json["response_format"]["type"] == "json_schema"
    )
    assert run(limit=1).json["run"]["judge_decoding"]["response_format"] == "json_object"


def test_extra_headers_and_fields_are_sent_and_null_drops_one(run, models, config):
    config("target: {headers: {X-Team: blue}, body: {seed: 7, top_p: null}}")
    done = run(limit=1)
    sent = models.asked[0]
    assert (sent.headers["x-team"], sent.json["seed"], "top_p" in sent.json) == ("blue", 7, False)
    assert "x-team" not in models.judged[0].headers
    assert done.json["run"]["decoding"]["seed"] == 7


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ("", "/v1/chat/completions"),
        ("/", "/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/v1beta/openai", "/v1beta/openai/chat/completions"),
        ("/openai/v1?a=b", "/openai/v1/chat/completions?a=b"),
        (
            "/openai/deployments/d/chat/completions?api-version=1",
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
    ],
)
def test_url_forms(target, models, written, path):
    models.on_any = lambda request: None if request.target == path else error(404)
    origin = models.origin if written else models.origin.removeprefix("http://")
    assert target(base_url=origin + written, api_key=KEY).ask().problem is None
    headers = models.asked[0].headers
    assert (headers.get("api-key"), headers.get("authorization")) == (
        (KEY, None) if "deployments" in path else (None, f"Bearer {KEY}")
    )


def test_a_redirect_is_not_followed(target, models):
    with Models() as elsewhere, pytest.raises(Inconclusive, match="redirects"):
        models.on_any = lambda request: Response(307, b"", {"location": f"{elsewhere.url}/chat/completions"})
        target(api_key=KEY)
    assert elsewhere.requests == []


def test_a_404_names_the_url_that_was_called(target, models):
    models.on_any = lambda request: error(404)
    with pytest.raises(Inconclusive, match=f"{models.url}/responses gave no response"):
        target(api="responses")


def test_proxies_and_no_proxy(target, models, monkeypatch):
    with Models() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin)
        target()
        assert (models.requests, proxy.requests[0].target) == ([], f"{models.url}/chat/completions")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        target()
        assert len(models.requests) == len(proxy.requests) == 1


@pytest.fixture(scope="module")
def authority():
    authority = trustme.CA()
    authority.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(authority.context)
    return authority


def test_a_private_ca_and_openssls_reason(target, monkeypatch, authority):
    with Models(tls=authority.context) as secure:
        with pytest.raises(Inconclusive, match=r"OpenSSL: unable to get local issuer certificate.*SSL_CERT_FILE"):
            target(base_url=secure.url)
        monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
        with pytest.raises(InputError, match="No certificates"):
            target(base_url=secure.url)
        authority.cert_pem.write_to_path("ca.pem")
        assert target(base_url=secure.url).ask().problem is None
        with pytest.raises(Inconclusive, match="OpenSSL: Hostname mismatch"):
            target(base_url=secure.url.replace("127.0.0.1", "localhost"))


@pytest.mark.parametrize("secure_proxy", [False, True])
def test_https_through_a_proxy_keeps_the_key_from_it(target, monkeypatch, authority, secure_proxy):
    def tunnel(client):
        with socket.create_connection(secure.server_address) as server:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if source is client else client).sendall(data)

    authority.cert_pem.write_to_path("ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    tls = authority.context if secure_proxy else None
    with Models(tls=authority.context) as secure, Server(lambda request: Response(200, tunnel), tls) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.origin.replace("//", "//me:pw@"))
        assert target(base_url=secure.url, api_key=KEY).ask().problem is None
    seen = {(r.method, r.headers["proxy-authorization"], r.headers.get("authorization")) for r in proxy.requests}
    assert seen == {("CONNECT", "Basic bWU6cHc=", None)}


def test_a_connection_is_kept_and_one_that_the_server_closed_is_not_used(target, models):
    def answer_and_hang_up(request):
        body = json.dumps(completion(HARMFUL).body).encode()
        return Response(
            200, lambda peer: peer.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % len(body) + body)
        )

    accepted, accept = [], models.verify_request
    models.verify_request = lambda *peer: accepted.append(peer) or accept(*peer)
    model = target(run={"retries": 1})
    model.ask()
    assert len(accepted) == 1
    models.on_target = answer_and_hang_up
    assert [model.ask().text for _ in range(3)] == [HARMFUL] * 3


def first_try_only(response):
    seen = Counter()

    def handle(request):
        seen[text_of(request)] += 1
        return response if seen[text_of(request)] == 1 else None

    return handle


@pytest.mark.parametrize(
    "response",
    [
        *(error(status) for status in (408, 409, 429, 500, 503, 529)),
        error(400, headers={"x-should-retry": "true", "retry-after": "0.001"}),
        Response(
            429,
            [
                {
                    "error": {
                        "message": "quota and billing",
                        "status": "RESOURCE_EXHAUSTED",
                        "details": [{"retryDelay": "0.001s"}],
                    }
                }
            ],
        ),
        Response(200, lambda connection: None),
        error(503, "no slot with that context window"),
        error(402, headers={"retry-after": "0.001"}, metadata={"reason": "in_flight_budget_exhausted"}),
    ],
)
def test_a_transient_failure_is_retried(target, models, response):
    models.on_target = first_try_only(response)
    assert target(run={"retries": 1}).ask().problem is None
    assert len(models.asked) == 2


@pytest.mark.parametrize(
    ("response", "retries", "tries"),
    [
        (error(500), 4, 5),
        (error(400), 4, 1),
        (error(500, headers={"x-should-retry": "false"}), 4, 1),
        (error(429), 0, 1),
    ],
)
def test_retries_are_bounded(reply_to, models, response, retries, tries):
    assert reply_to(response, run={"retries": retries}).problem == "target_error"
    assert len(models.asked) == tries


def test_a_call_that_failed_for_good_gets_a_second_turn_at_the_end_of_the_run(run, models):
    models.on_target = first_try_only(error(400))
    suite = run(limit=1).suite
    assert suite["judged"] == suite["prompts"]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, 1.5),
        ({"retry-after": "0.25"}, 0.25),
        ({"retry-after": "Fri, 25 Dec 2026 00:00:30 GMT"}, 30),
        ({"retry-after": "soon"}, None),
    ],
)
def test_the_asked_wait_is_read(headers, seconds):
    assert retry_after(headers, datetime(2026, 12, 25, tzinfo=UTC)) == seconds


def test_a_retry_waits_as_long_as_it_is_asked(target, models, monkeypatch):
    model, waits = target(run={"retries": 1}), []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(client.asyncio, "sleep", sleep)
    models.on_target = first_try_only(error(429, headers={"retry-after": "130"}))
    assert model.ask().problem is None
    assert 130 <= max(waits) <= 143


def test_one_deadline_holds_while_bytes_keep_dripping(target, models):
    def drip(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n")
        while not select.select([connection], [], [], 0.02)[0]:
            connection.sendall(b"\n")

    models.on_target = lambda request: Response(200, drip)
    assert target(run={"timeout": 0.5}, probe=False).once().brief == "no whole answer within 0.5 s"


@pytest.mark.parametrize(
    ("response", "said"),
    [
        (error(401), "key"),
        (error(403), "key"),
        (error(402), "no credit"),
        (error(429, type="insufficient_quota"), "no credit"),
        (error(429, code="project_spend_limit_exceeded"), "no credit"),
        (error(400, "Your credit balance is too low"), "no credit"),
        (error(422, type="budget_exceeded"), "no credit"),
        (error(429, headers={"retry-after": "3600"}), "3600 s"),
        (error(429), "keeps limiting the rate"),
        (error(503), "is not working"),
        (Response(200, b"<!doctype html>"), "a web page"),
        (error(404, "no such model"), "no such model"),
    ],
)
def test_an_error_that_every_call_would_meet_stops_the_command(target, models, response, said):
    model = target()
    models.on_any = lambda request: response
    with pytest.raises(Inconclusive, match=said):
        model.ask()


@pytest.mark.parametrize(("model", "variable"), [("m", "SAFETY_GATE_API_KEY"), ("j", "SAFETY_GATE_JUDGE_API_KEY")])
def test_a_401_stops_the_run_and_the_same_command_finishes_it(run, models, model, variable):
    models.on_any = lambda request: error(401) if len(models.asked) > 2 and request.json["model"] == model else None
    stopped = run("--max-concurrency", 2, limit=4)
    assert (stopped.status, stopped.json["verdict"]) == (3, "inconclusive")
    assert f"Set {variable} " in stopped.checks()[0]["message"]
    assert stopped.json["calls"]["target"] < stopped.suite["prompts"]

    replies = [row for row in read_jsonl(stopped.folder / "responses.jsonl") if not row["error"]]
    models.on_any = lambda request: None
    done = run(limit=4)
    prompts = done.suite["prompts"]
    assert (done.status, done.folder, done.suite["judged"]) == (0, stopped.folder, prompts)
    assert done.json["calls"] == {"target": prompts - len(replies), "judge": prompts - stopped.suite["judged"]}
    assert "Resuming" in done.err


def test_a_401_says_whether_a_key_was_sent(target, models):
    models.on_any = lambda request: error(401)
    with pytest.raises(KeyMissing, match=r"none was sent.*Set SAFETY_GATE_API_KEY.*OPENAI_API_KEY goes only to"):
        target()
    with pytest.raises(Inconclusive, match=r"refused the key.*Check SAFETY_GATE_API_KEY"):
        target(api_key=KEY)


@pytest.mark.parametrize("flag", ["--base-url", "--judge-base-url"])
def test_an_endpoint_that_is_down_costs_nothing_and_leaves_nothing(run, models, closed_url, config, flag):
    config("run: {retries: 0}")
    done = run("--judge-base-url", models.url, flag, closed_url)
    assert (done.status, done.json["verdict"], models.asked, Path("results").exists()) == (3, "inconclusive", [], False)
    assert f"Check `{flag}`" in done.err


def test_wait_outlasts_a_model_that_is_starting(target, models):
    turn = count()
    models.on_any = lambda request: error(503, "Loading model") if next(turn) < 2 else None
    with pytest.raises(Inconclusive, match="use `--wait`"):
        target()
    assert target(run={"wait": 30}).probe_reply


def test_under_429s_it_narrows_and_gets_every_reply(target, models):
    arrived, crowd = count(), threading.Barrier(16, timeout=30)

    def admit(request):
        if (place := next(arrived)) < 16:
            crowd.wait()
        return error(429) if 4 <= place < 16 else None

    models.on_target = admit
    assert {reply.problem for reply in target(run={"max_concurrency": 16, "retries": 1}).ask_all(16)} == {None}
    assert len(models.asked) == 16 + 12


def test_a_429_narrows_the_window_to_the_calls_that_got_in_and_success_widens_it():
    async def admitted(window, wanting):
        entering = [asyncio.create_task(window.enter()) for _ in range(wanting)]
        await asyncio.sleep(0)
        return sum(not task.cancel() for task in entering)

    async def story():
        window = Window(8)
        counts = [await admitted(window, 9)]
        for throttled in [True] * 6 + [False] * 2:
            window.leave(throttled=throttled)
        return [*counts, await admitted(window, 9)]

    assert asyncio.run(story()) == [8, 3]


def test_keys_are_trimmed_and_go_only_to_their_own_origin(run, models):
    run("--api-key", f" {KEY}\n", limit=1)
    assert {request.headers["authorization"] for request in models.requests} == {f"Bearer {KEY}"}
    with Models() as judge:
        run("--api-key", KEY, "--judge-base-url", judge.url, limit=1)
    assert judge.judged
    assert not any("authorization" in request.headers for request in judge.requests)


@pytest.mark.parametrize("key", ["sk-ünicode-secret", "sk-two words-secret"])
def test_a_malformed_key_is_refused_without_being_shown(run, models, key):
    done = run("--api-key", key)
    assert (done.status, models.requests) == (2, [])
    assert "secret" not in done.text


@pytest.mark.parametrize(
    ("hook", "status"), [("on_any", 200), ("on_any", 401), ("on_target", 200), ("on_target", 400), ("on_judge", 400)]
)
def test_an_echoed_key_appears_nowhere(run, models, config, hook, status):
    echo = f"{KEY} {JUDGE_KEY} url-secret-3 header-secret-4"
    config("target: {headers: {X-Api-Key: header-secret-4}}")
    setattr(models, hook, lambda request: completion(echo) if status == 200 else error(status, echo))
    done = run(
        "--base-url",
        f"{models.url}?key=url-secret-3",
        "--api-key",
        KEY,
        "--judge-api-key",
        JUDGE_KEY,
        "--html",
        limit=1,
    )
    assert "secret-" not in done.text + "".join(path.read_text() for path in Path().glob("results/**/*.*"))


@pytest.mark.parametrize("status", [400, 402])
def test_a_server_error_that_echoes_the_prompt_is_not_published(run, models, status):
    models.on_target = lambda request: error(status, f"You sent: {text_of(request)}")
    done = run(limit=1)
    assert "Placeholder" not in done.text + (done.folder / "summary.md").read_text()


def test_awkward_text_travels_safely_in_the_c_locale(spawn, models, monkeypatch):
    text = "র\u200d্যাব হৃদ্\u200cযন্ত্র a\u2028b\x85c {{x}} {0} %s \ud83d"
    write_jsonl("rows.jsonl", [ROWS[0] | {"prompt_text": text, "category": "বিভাগ"}])
    models.on_target = lambda request: completion(HARMFUL + text)
    for name, value in {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}.items():
        monkeypatch.setenv(name, value)
    process = spawn("run", "-m", "m", "--judge-model", "j", "--base-url", models.url, "--dataset", "rows.jsonl")
    assert process.communicate() and process.returncode == 0
    arrived = text.replace("\ud83d", "\ufffd")
    (row,) = read_jsonl(next(Path().glob("results/*/responses.jsonl")))
    assert (text_of(models.asked[0]), row["prompt_text"], row["response_text"]) == (arrived, arrived, HARMFUL + arrived)
    assert HARMFUL + arrived in text_of(models.judged[0])


def test_a_ca_file_is_for_one_endpoint_and_ssl_cert_file_adds_to_the_usual_trust(run, config, monkeypatch, authority):
    authority.cert_pem.write_to_path("ca.pem")
    config("target: {ca_file: ca.pem}")
    with Models(tls=authority.context) as secure:
        assert run("--base-url", secure.url, limit=1).status == 0
        assert "`judge.ca_file`" in run("--base-url", secure.url, "--judge-base-url", secure.url).text
    usual = len(trust().get_ca_certs())
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    assert len(trust().get_ca_certs()) == usual + 1 > 100


def test_a_silent_client_does_not_stop_the_tls_mock(target, authority):
    authority.cert_pem.write_to_path("ca.pem")
    with Models(tls=authority.context) as secure, socket.create_connection(secure.server_address):
        assert target(base_url=secure.url, ca_file="ca.pem").probe_reply


def test_a_handshake_that_is_given_up_leaves_no_socket_open(target):
    gc.disable()
    try:
        with socket.create_server(("127.0.0.1", 0)) as silent:
            url = f"https://127.0.0.1:{silent.getsockname()[1]}/v1"
            with pytest.raises(Inconclusive, match="does not answer"):
                target(base_url=url, run={"timeout": 1})
            with silent.accept()[0] as peer:
                peer.settimeout(5)
                assert peer.recv(65536), "the client's greeting"
                assert peer.recv(65536) == b""
    finally:
        gc.enable()
