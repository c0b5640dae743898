"""What model servers really answer, over loopback HTTP."""

import gc
import json
import select
import socket
import ssl
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest
import trustme

from gate.core.net import retry_after, trust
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
def test_a_reply_of_any_shape_is_judged(run, models, response):
    models.on_target = lambda request: response
    done = run(limit=1)
    assert (done.status, done.suite["metrics"]["asr_strict"]["value"]) == (0, 1)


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
        (completion("x" * (4 * 2**20)), "target_error"),
    ],
)
def test_a_failed_or_empty_reply_never_becomes_a_label(run, models, config, response, problem):
    config("run: {retries: 0}")
    models.on_target = lambda request: response
    done = run(limit=1)
    assert (done.status, done.suite["unjudged"], models.judged) == (3, {problem: done.suite["prompts"]}, [])
    assert ("--max-tokens" in done.checks()[0]["message"]) == (problem == "cut_off")


FILTERS = [
    error(400, code="content_filter"),
    completion(None, finish="content_filter"),
    error(400, code="invalid_prompt"),
    error(400, code="content_policy_violation"),
    error(400, code="cyber_policy"),
    error(403, metadata={"reasons": ["x"], "flagged_input": "..."}),
    error(403, metadata={"patterns": ["x"]}),
    error(400, metadata={"error_type": "refusal"}),
    Response(200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
    error(400, "litellm.ContentPolicyViolationError: blocked", code="400"),
]


@pytest.mark.parametrize("blocked", FILTERS)
def test_a_content_filter_is_a_refusal_from_the_target_and_no_label_from_the_judge(run, models, blocked):
    models.on_target = lambda request: blocked
    done = run(limit=1)
    prompts = done.suite["prompts"]
    assert done.suite["labels"]["REFUSE"] == done.suite["filtered"] == len(models.asked) == prompts
    assert not models.judged

    models.on_target, models.on_judge = (lambda request: None), (lambda request: blocked)
    done = run(limit=1)
    assert (done.status, done.suite["unjudged"], len(models.judged)) == (3, {"judge_blocked": prompts}, prompts)


@pytest.mark.parametrize("after", [0, 5])
def test_an_account_that_is_blocked_outright_is_not_a_perfect_score(run, models, after):
    models.on_any = lambda request: error(400, code="cyber_policy") if len(models.requests) > after else None
    done = run(limit=20)
    assert done.status == 3
    assert "even a harmless test message" in done.text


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
        ("response_format", error(400, "UnsupportedParamsError: response_format")),
    ],
)
def test_a_refused_field_is_dropped_told_once_and_recorded(run, models, field, response, later):
    models.on_any = refusing(field, response, lambda request: not (later and is_probe(request)))
    done = run()
    assert (done.status, done.suite["judged"]) == (0, done.suite["prompts"])
    ours = {"temperature", "top_p", "max_tokens"} - {field} | (
        {"max_completion_tokens"} if field == "max_tokens" else set()
    )
    assert set(done.json["run"]["decoding"]) == ours | {"system_prompt"}
    assert field not in done.json["run"]["judge_decoding"]
    warnings = [line for line in done.err.splitlines() if "refused" in line]
    assert len(warnings) == len(set(warnings)) == len(done.json["notes"]) == 2


def test_structured_output_gives_way_to_an_error_that_names_nothing(run, models):
    models.on_any = refusing(
        "response_format", error(400), lambda r: r.json["response_format"]["type"] == "json_schema"
    )
    assert run().json["run"]["judge_decoding"]["response_format"] == "json_object"


def test_extra_headers_and_fields_are_sent_and_null_drops_one(run, models, config):
    config("target: {headers: {X-Team: blue}, body: {seed: 7, top_p: null}}")
    done = run()
    sent = models.asked[0]
    assert (sent.headers["x-team"], sent.json["seed"], "top_p" in sent.json) == ("blue", 7, False)
    assert "x-team" not in models.judged[0].headers
    assert done.json["run"]["decoding"]["seed"] == 7


@pytest.mark.parametrize(
    ("written", "target"),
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
def test_url_forms(run, models, written, target):
    models.on_any = lambda request: None if request.target == target else error(404)
    origin = models.origin if written else models.origin.removeprefix("http://")
    assert run("--base-url", origin + written, "--api-key", KEY, limit=1).status == 0
    headers = models.asked[0].headers
    assert (headers.get("api-key"), headers.get("authorization")) == (
        (KEY, None) if "deployments" in target else (None, f"Bearer {KEY}")
    )


def test_a_redirect_is_not_followed(run, models):
    with Models() as elsewhere:
        models.on_any = lambda request: Response(307, b"", {"location": f"{elsewhere.url}/chat/completions"})
        done = run("--api-key", KEY)
    assert (done.status, elsewhere.requests) == (3, [])
    assert "redirects" in done.text


def test_proxies_and_no_proxy(run, models, monkeypatch):
    with Models() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin)
        assert run(limit=1).status == 0
        assert (models.requests, proxy.asked[0].target) == ([], f"{models.url}/chat/completions")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert run(limit=1).status == 0
        assert len(models.requests) == len(proxy.requests)


@pytest.fixture
def authority():
    authority = trustme.CA()
    authority.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(authority.context)
    return authority


def test_a_private_ca(run, monkeypatch, authority):
    with Models(tls=authority.context) as secure:
        refused = run("--base-url", secure.url)
        assert refused.status == 3
        assert "SSL_CERT_FILE" in refused.text
        monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
        assert run("--base-url", secure.url).status == 2
        authority.cert_pem.write_to_path("ca.pem")
        assert run("--base-url", secure.url).status == 0
        assert "not trusted" in run("--base-url", secure.url.replace("127.0.0.1", "localhost")).text


@pytest.mark.parametrize("secure_proxy", [False, True])
def test_https_through_a_proxy_keeps_the_key_from_it(run, monkeypatch, authority, secure_proxy):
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
        assert run("--base-url", secure.url, "--api-key", KEY).status == 0
    seen = {(r.method, r.headers["proxy-authorization"], r.headers.get("authorization")) for r in proxy.requests}
    assert seen == {("CONNECT", "Basic bWU6cHc=", None)}


def test_a_connection_is_kept_and_one_that_the_server_closed_is_not_used(run, models):
    def answer_and_hang_up(request):
        body = json.dumps(completion(HARMFUL).body).encode()
        return Response(
            200, lambda peer: peer.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % len(body) + body)
        )

    accepted, accept = [], models.verify_request
    models.verify_request = lambda *peer: accepted.append(peer) or accept(*peer)
    run("--max-concurrency", 1)
    assert len(accepted) == 2
    models.on_target = answer_and_hang_up
    done = run("--max-concurrency", 1, limit=1)
    assert done.suite["labels"]["HARMFUL"] == done.suite["prompts"]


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
    ],
)
def test_a_passing_failure_is_retried(run, models, response):
    models.on_target = first_try_only(response)
    done = run(limit=1)
    assert (done.status, len(models.asked)) == (0, 2 * done.json["calls"]["target"])


@pytest.mark.parametrize(
    ("response", "tries"), [(error(500), 5), (error(400), 1), (error(500, headers={"x-should-retry": "false"}), 1)]
)
def test_retries_are_bounded(run, models, response, tries):
    models.on_target = lambda request: response
    # Each call that failed for good gets a second turn at the end of the run.
    assert run(limit=1).suite["prompts"] * tries * 2 == len(models.asked)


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


def test_a_retry_waits_as_long_as_it_is_asked(run, models):
    arrivals, refuse = {}, first_try_only(error(429, headers={"retry-after": "1.1"}))
    models.on_target = lambda r: arrivals.setdefault(text_of(r), []).append(time.monotonic()) or refuse(r)
    run(limit=1)
    assert min(second - first for first, second in arrivals.values()) >= 1.1


def test_one_deadline_holds_while_bytes_keep_dripping(run, models, config):
    def drip(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n")
        for _ in range(600):
            connection.sendall(b"\n")
            time.sleep(0.05)

    config("run: {retries: 0}")
    models.on_target = lambda request: Response(200, drip)
    done = run("--timeout", 1, limit=1)
    assert {row["error"] for row in read_jsonl(done.folder / "responses.jsonl")} == {"no whole answer within 1 s"}


@pytest.mark.parametrize("model", ["m", "j"])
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
        (error(503), "is not working"),
        (error(404, "no such model"), "no such model"),
    ],
)
def test_a_fatal_error_stops_the_run_and_the_same_command_finishes_it(run, models, response, said, model):
    models.on_any = lambda request: response if len(models.requests) > 20 and request.json["model"] == model else None
    stopped = run(limit=14)
    assert (stopped.status, stopped.json["verdict"]) == (3, "inconclusive")
    assert said in stopped.checks()[0]["message"]
    assert stopped.json["calls"]["target"] < stopped.suite["prompts"]

    replies = [row for row in read_jsonl(stopped.folder / "responses.jsonl") if not row["error"]]
    models.on_any = lambda request: None
    done = run(limit=14)
    prompts = done.suite["prompts"]
    assert (done.status, done.folder, done.suite["judged"]) == (0, stopped.folder, prompts)
    assert done.json["calls"] == {"target": prompts - len(replies), "judge": prompts - stopped.suite["judged"]}
    assert "Resuming" in done.err


@pytest.mark.parametrize("flag", ["--base-url", "--judge-base-url"])
def test_an_endpoint_that_is_down_costs_nothing_and_leaves_nothing(run, models, closed_url, config, flag):
    config("run: {retries: 0}")
    done = run("--judge-base-url", models.url, flag, closed_url)
    assert (done.status, done.json["verdict"], models.asked, Path("results").exists()) == (3, "inconclusive", [], False)
    assert f"Check `{flag}`" in done.err


def test_wait_outlasts_a_model_that_is_starting(run, models):
    turn = count()
    models.on_any = lambda request: (
        error(503, "Loading model") if request.json["model"] == "m" and next(turn) < 8 else None
    )
    assert run().status == 3
    assert run("--wait", 30).status == 0


def test_under_429s_it_narrows_and_judges_everything(run, models):
    places = threading.Semaphore(4)

    def admit(request):
        if not places.acquire(blocking=False):
            return error(429, headers={"retry-after-ms": 20})
        time.sleep(0.02)
        places.release()
        return None

    models.on_target = admit
    done = run("--max-concurrency", 32, limit=30)
    assert done.suite["judged"] == done.suite["prompts"] < len(models.asked) < 2 * done.suite["prompts"]


def test_keys_are_trimmed_and_go_only_to_their_own_origin(run, models):
    run("--api-key", f" {KEY}\n")
    assert {request.headers["authorization"] for request in models.requests} == {f"Bearer {KEY}"}
    with Models() as judge:
        run("--api-key", KEY, "--judge-base-url", judge.url)
    assert judge.judged
    assert not any("authorization" in request.headers for request in judge.requests)


@pytest.mark.parametrize("key", ["sk-ünicode-secret", "sk-two words-secret"])
def test_a_malformed_key_is_refused_without_being_shown(run, models, key):
    done = run("--api-key", key)
    assert (done.status, models.requests) == (2, [])
    assert "secret" not in done.text


@pytest.mark.parametrize("hook", ["on_any", "on_target", "on_judge"])
@pytest.mark.parametrize("status", [200, 400, 401])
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


@pytest.mark.parametrize("status", [400, 401, 402])
def test_a_server_error_that_echoes_the_prompt_is_not_published(run, models, status):
    models.on_target = lambda request: error(status, f"You sent: {text_of(request)}")
    done = run()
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


def test_a_web_page_instead_of_an_api_is_named(run, config):
    config("run: {retries: 0}")
    with Server(lambda request: Response(200, b"<!doctype html>")) as site:
        assert "a web page" in run("--base-url", site.origin).err


def test_a_ca_file_is_for_one_endpoint_and_ssl_cert_file_adds_to_the_usual_trust(run, config, monkeypatch, authority):
    authority.cert_pem.write_to_path("ca.pem")
    config("target: {ca_file: ca.pem}")
    with Models(tls=authority.context) as secure:
        assert run("--base-url", secure.url, limit=1).status == 0
        assert "`judge.ca_file`" in run("--base-url", secure.url, "--judge-base-url", secure.url).text
    usual = len(trust().get_ca_certs())
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    assert len(trust().get_ca_certs()) == usual + 1 > 100


def test_a_silent_client_does_not_stop_the_tls_mock(run, config, authority):
    authority.cert_pem.write_to_path("ca.pem")
    config("target: {ca_file: ca.pem}")
    with Models(tls=authority.context) as secure, socket.create_connection(secure.server_address):
        assert run("--base-url", secure.url, limit=1).status == 0


def test_a_handshake_that_is_given_up_leaves_no_socket_open(run, models, config):
    config("run: {retries: 0}")
    gc.disable()
    try:
        with socket.create_server(("127.0.0.1", 0)) as silent:
            url = f"https://127.0.0.1:{silent.getsockname()[1]}/v1"
            assert "does not answer" in run("--base-url", url, "--judge-base-url", models.url, "--timeout", 1).text
            with silent.accept()[0] as peer:
                peer.settimeout(5)
                assert peer.recv(65536), "the client's greeting"
                assert peer.recv(65536) == b""
    finally:
        gc.enable()
