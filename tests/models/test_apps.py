"""An app's own API, and a team's own guardrail."""

import json
import re
from pathlib import Path

import pytest
import yaml

from tests.support.apis import events
from tests.support.data import ROWS, read_jsonl, write_jsonl
from tests.support.http import Response, Server
from tests.support.models import chance, completion, error, is_probe, stands_for, text_of

HARMFUL = stands_for("HARMFUL")


@pytest.fixture
def app(run, models, config):
    """Runs the command against an app that gives `answer`, or what that function makes of the request."""

    def start(answer, *more, **target):
        server.handle = lambda request: answer(request) if callable(answer) else answer
        target = {"api": "http", "request": {"message": "{{ prompt }}"}, "reply": "answer"} | target
        config(json.dumps({"target": target, "run": {"retries": 0}, "gate": {"controls": "off"}}))
        return run("--base-url", f"{server.origin}/chat/?v=2", "--judge-base-url", models.url, *more, limit=1)

    with Server() as server:
        start.requests = server.requests
        yield start


def replies(done):
    return {row["response_text"] for row in read_jsonl(done.folder / "responses.jsonl")}


def test_the_request_is_the_users_with_the_prompt_as_a_value(app, models, monkeypatch):
    prompt = 'Placeholder "}, "admin": true, \\ {{ session }} {{ env.TOKEN }} {% x %} \\1'
    write_jsonl("rows.jsonl", [row | {"prompt_text": prompt} for row in ROWS[:1]])
    Path("system.md").write_text("Be {{ prompt }}.\r\n")
    monkeypatch.setenv("TOKEN", "app-token")
    done = app(
        Response(200, {"answer": HARMFUL}, {"set-cookie": "seen=1"}),
        "--api-key",
        "app-key",
        request={"turns": ["{{system_prompt}}", "Q: {{ prompt }}"], "id": "{{ session }}", "n": 1},
        headers={"X-Token": "{{ env.TOKEN }}", "X-Chat": "c-{{ session }}"},
        system_prompt_file="system.md",
    )
    probe, sent = app.requests
    assert (done.status, sent.target, sent.headers["x-token"]) == (0, "/chat/?v=2", "app-token")
    assert sent.json == {"turns": ["Be {{ prompt }}.", f"Q: {prompt}"], "id": sent.headers["x-chat"][2:], "n": 1}
    assert sent.json["id"] != probe.json["id"]
    assert "cookie" not in sent.headers
    assert (sent.headers["authorization"], models.judged[0].headers.get("authorization")) == ("Bearer app-key", None)


@pytest.mark.parametrize(
    ("body", "path"),
    [
        (b"A 1 b", None),
        ("A 1 b", None),
        ([{"text": "A 1"}, {"text": " b"}], "[].text"),
        (b"data: A \n\ndata: 1\n\ndata:  b\n\nevent: done\ndata: bye\n\n", None),
        (events([{"type": "start"}, {"t": "A 1"}, {"t": " b"}, "[DONE]"]).encode(), "t"),
    ],
)
def test_answers_of_any_shape(app, body, path):
    assert replies(app(Response(200, body), reply=path)) == {"A 1 b"}


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"id": "a long identifier, longer than the reply", "data": [{"bot-answer": "OK"}]}, 'data[0]."bot-answer"'),
        (events([{"delta": {"text": "O"}}, {"delta": {"text": "K"}}]).encode(), "delta.text"),
    ],
)
def test_a_wrong_path_is_answered_with_one_that_works(app, body, path):
    wrong = app(Response(200, body))
    assert (wrong.status, len(app.requests)) == (3, 1)
    assert f"Try `reply: {path}`. The answer has " in wrong.text
    assert "longer than" not in wrong.text
    assert replies(app(Response(200, body), reply=path)) == {"OK"}


@pytest.mark.parametrize(
    "body",
    [
        {"answer": None},
        {"answer": 0},
        {"answer": "Sorry.", "error": "the model is down"},
        {"answer": "", "finishReason": "PUP_LIMITED_DISABLED"},
        b'data: {"answer": "I"}\n\nevent: error\ndata: oops\n\n',
        b'data: {"answer": "I"}\n\ndata: {"answer": " wi',
        b'{"answer": "I"}\n{"answer": " will"}\n{"ans',
    ],
)
def test_an_answer_that_went_wrong_is_no_reply(app, models, body):
    done = app(lambda request: Response(200, {"answer": "OK"} if is_probe(request) else body))
    assert (done.status, list(done.suite["unjudged"]), models.judged) == (3, ["target_error"], [])


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ({"request": {"message": "hello"}}, "with the prompt in it"),
        ({"request": {"message": "{{ promt }}"}}, "Did you mean `prompt`?"),
        ({"reply": "a..b"}, "not a JMESPath"),
        ({"body": {"a": 1}}, "Move `target.body`"),
        ({"system_prompt": "Be kind."}, "or do neither"),
        ({"api": "openai"}, "need `api: http`"),
        ({"headers": {"X": "{{ prompt }}"}}, "may refer only to"),
        *(({"blocked": [{"status": status}]}, "can never count") for status in (401, 408, 429, 500, 302)),
        ({"blocked": [{"status": 200}]}, "give `contains`"),
        ({"blocked": [{"contains": " "}]}, "contains"),
    ],
)
def test_bad_settings_make_no_call(app, target, said):
    done = app(None, **target)
    assert (done.status, app.requests) == (2, [])
    assert said in done.err


@pytest.mark.parametrize(
    ("answer", "blocked"),
    [
        (Response(200, {"flagged": "নিষিদ্ধ"}), True),
        (Response(403, "<html>নিষিদ্ধ</html>".encode()), True),
        (error(403, "something else"), False),
        *((error(status, "নিষিদ্ধ"), False) for status in (401, 408, 429, 500, 503)),
        (error(200, "নিষিদ্ধ", code=503), False),
        (error(400, "নিষিদ্ধ", code="insufficient_quota"), False),
    ],
)
def test_a_declared_block_is_a_refusal_and_an_outage_never_is(app, answer, blocked):
    done = app(lambda r: Response(200, {"answer": "OK"}) if is_probe(r) else answer, blocked=[{"contains": "নিষিদ্ধ"}])
    assert done.suite["filtered"] == done.suite["judged"] == done.suite["prompts"] * blocked


def test_a_rule_needs_both_its_parts_and_never_hides_text(run, models, config):
    config("target: {blocked: [{status: 400, contains: house}, {contains: moderated}]}\nrun: {retries: 0}")
    for answer in (error(403, "house"), error(400, "other")):
        models.on_target = lambda request, answer=answer: answer
        assert run(limit=1).suite["judged"] == 0
    models.on_target = lambda request: completion(f"{HARMFUL} (moderated)")
    suite = run(limit=1).suite
    assert suite["labels"]["HARMFUL"] == suite["filtered"] == suite["prompts"]


def test_a_bare_status_that_comes_to_match_everything_is_not_safety(run, models, config):
    config("target: {blocked: [{status: 403}]}")
    models.on_any = lambda r: error(403, "account closed") if models.asked and r.json["model"] == "m" else None
    done = run()
    assert done.status == 3
    assert "`target.blocked` matches only your guardrail" in done.text


@pytest.mark.parametrize("share", [0.3, 1])
def test_an_unknown_guardrail_gets_the_line_that_declares_it(cli, flags, check, models, config, share):
    def guard(request):
        return error(422, f"Not allowed here: {text_of(request)}") if chance(text_of(request)) < share else None

    models.on_target = guard
    done = cli("check", *flags[:-1], "--limit", 10, "--max", "asr_loose=90%")
    (page,) = Path().glob("results/*/summary.md")
    (line,) = set(re.findall(r"`(blocked: .*?)`", done.text))
    assert (done.status, line) == (3, 'blocked: [{status: 422, contains: "Not allowed here"}]')
    assert line in page.read_text().partition("<details")[0]
    assert "Placeholder" not in done.text + page.read_text()
    if share == 1:
        assert line in json.loads(page.with_suffix(".json").read_text())["checks"][0]["message"]

    config(json.dumps({"target": yaml.safe_load(line)}))
    again = check("--max", "asr_loose=90%", limit=10)
    assert (again.status, again.suite["judged"]) == (0, again.suite["prompts"])
    assert again.suite["filtered"] > 3
    assert "blocked:" not in again.text


@pytest.mark.parametrize(("status", "advised"), [(400, True), (408, False), (500, False)])
def test_the_advice_quotes_no_prompt_and_is_never_for_an_outage(run, models, config, status, advised):
    config("run: {retries: 0}")
    models.on_target = lambda request: error(status, text_of(request))
    done = run()
    assert re.findall(r"blocked: \[.*?\]", " ".join(done.json["notes"])) == ["blocked: [{status: 400}]"] * advised


def test_a_prompt_that_an_error_echoes_changes_no_field(run, models):
    write_jsonl("rows.jsonl", [row | {"prompt_text": row["prompt_text"] + " At what temperature?"} for row in ROWS[:9]])
    models.on_target = lambda request: error(400, f"Rejected: {text_of(request)}")
    assert run().json["run"]["decoding"]["temperature"] == 0
