"""No secret in the settings reaches anything that is shown or stored."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import quote, unquote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gate.core.errors import InputError
from gate.core.text import Redactor
from gate.settings.merge import load_settings
from gate.settings.resolve import endpoint
from tests.support.data import ROWS, read_jsonl, write_jsonl
from tests.support.http import Response
from tests.support.models import completion, error, is_probe, stands_for, text_of

MARK = "zq7marker"
"""In each secret, and the same in every encoding."""
REFERENCE = "{{ env.PLANTED }}"
BARE = "gate: {controls: off}\nrun: {conditions: EN_Direct}"
names = st.sampled_from(["x", "extra_headers", "Authorization", "messages", "user", "seed", "stop", "system_prompt"])


def nested(value):
    around = lambda inner: st.builds(lambda name, item: {name: item}, names, inner) | inner.map(lambda item: [item])  # noqa: E731
    return st.recursive(st.sampled_from([value, f"Bearer {value}"]), around, max_leaves=1)


def urls(secret):
    """`URL` stands for the server's host and port."""
    encoded = quote(secret, safe="")
    return [
        *(f"http://URL/v1{before}{encoded}" for before in ("?key=", "?x=", "?", "#", "/")),
        *(f"{start}me:{encoded}@URL/v1" for start in ("http://", "http:/", "http//", "htp://", "")),
        *(f"http://me:{secret}@URL/v1", f"http://{encoded}@URL", f"http://URL/v1?key={MARK}=%2B"),
    ]


@st.composite
def plantings(draw):
    """A secret, and an endpoint's settings with it somewhere."""
    secret = draw(st.sampled_from([f"sk-{MARK}", f"{MARK}+/=&x", f'{MARK}"<\\', MARK]))
    written = draw(st.sampled_from([secret, REFERENCE]))
    role = draw(st.sampled_from(["target", "judge"]))
    places = [
        st.just({"api_key": written}),
        st.sampled_from(urls(secret)).map(lambda url: {"base_url": url}),
        st.builds(lambda name, value: {"headers": {name: value}}, names, nested(written)),
        st.builds(lambda name, value: {"body": {name: value}}, names, nested(written)),
        st.builds(lambda name, value: {name: value}, st.sampled_from(["price", "stream", "api"]), nested(written)),
    ]
    if role == "target":
        app = nested(written).map(lambda value: {"api": "http", "request": ["{{ prompt }}", value]})
        places += [app, st.just({"system_prompt": f"The password is {written}"})]
    return secret, {role: draw(st.one_of(places))}


def everything(request):
    """What a careless server says back."""
    fields = request.json | {"messages": [], "response_format": 0}
    return f"{request.target} {unquote(request.target)} {request.headers} {fields}"


@pytest.fixture
def bare(config):
    config(BARE)


@pytest.fixture
def outputs(cli, models, config, monkeypatch):
    """All that is shown and stored, with these settings and a server that works, or echoes at once or later."""

    def collect(secret, planted, server):
        def answer(request):
            if not isinstance(request.json, dict):
                return completion("OK") if server == "works" else error(400, f"{request.json}")
            echoes = server == "echoes at once" or (server == "echoes later" and not is_probe(request))
            system = request.json["messages"][0]["content"] if request.json["model"] == "m" else ""
            return error(404, f"{system[:99]} {everything(request)}") if echoes else None

        shutil.rmtree("results", ignore_errors=True)
        write_jsonl("rows.jsonl", ROWS[:1])
        monkeypatch.setenv("PLANTED", secret)
        models.on_any = answer
        written = {
            role: {"model": model, "base_url": models.url} | planted.get(role, {})
            for role, model in (("target", "m"), ("judge", "j"))
        }
        written["run"] = {"datasets": "rows.jsonl", "retries": 0, "html": server == "works"}
        written["gate"] = {"controls": "off", "max": {"asr_loose": "99%"}}
        config(json.dumps(written).replace("URL", models.origin.removeprefix("http://")))
        shown = cli("check").text + cli("plan", "--json").text
        return shown + "".join(path.read_text("utf-8") for path in Path().glob("results/**/*.*"))

    return collect


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(plantings(), st.sampled_from(["works", "echoes at once", "echoes later"]))
def test_a_secret_planted_anywhere_is_in_no_output(outputs, planting, server):
    assert MARK not in outputs(*planting, server)


def resolved(planted, env):
    """The endpoint that these settings give, and what hides its secrets in a run."""
    ((role, written),) = planted.items()
    text = json.dumps({role: {"model": "m", "base_url": "http://URL/v1"} | written})
    Path("safety-gate.yaml").write_text(text.replace("URL", "localhost:8000"))
    found, redactor = endpoint(load_settings({}, env), role), Redactor()
    redactor.add([*found.secrets.keys, *found.secrets.tokens], found.secrets.private)
    return found, redactor


def shown_of(planted, secret):
    """All that may be shown of an endpoint whose server echoes what it is sent."""
    try:
        found, redactor = resolved(planted, {"PLANTED": secret})
    except InputError as refusal:
        return str(refusal)
    echo = f"{[*found.urls, *map(unquote, found.urls)]} {found.headers} {json.dumps([found.body, found.request])}"
    return f"{found.shown} {list(found.urls.values())} {redactor.error(echo)}"


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(plantings())
def test_a_secret_planted_anywhere_is_hidden_in_an_echo(planting):
    secret, planted = planting
    assert MARK not in shown_of(planted, secret)


@pytest.mark.parametrize("url", urls(f"{MARK}+/="))
def test_a_secret_in_any_part_of_a_url_is_hidden(url):
    assert MARK not in shown_of({"target": {"base_url": url}}, "")


def test_a_variable_that_the_settings_do_not_use_is_no_secret():
    _, redactor = resolved({"target": {"system_prompt": "Help with a password."}}, {"POSTGRES_PASSWORD": "password"})
    assert redactor.reply("Reset the password") == "Reset the password"


def test_the_models_name_and_host_are_shown_though_they_come_from_variables():
    planted = {"target": {"model": "{{ env.MODEL }}", "base_url": "{{ env.HOST }}/{{ env.TEAM }}/v1"}}
    found, redactor = resolved(planted, {"MODEL": "helpdesk-large", "HOST": "http://llm.test", "TEAM": "payments"})
    assert found.shown == "http://llm.test/***/v1"
    assert redactor.reply("helpdesk-large") == "helpdesk-large"


def test_a_password_with_a_slash_is_not_sent_as_a_path(run, models):
    done = run("--base-url", f"{models.origin}/{MARK}@localhost/v1")
    assert (done.status, models.requests) == (2, [])
    assert MARK not in done.text


def test_a_key_in_the_body_is_sent_but_not_stored_or_hashed(check, config, models, monkeypatch):
    monkeypatch.setenv("KEY", MARK)
    config('target: {body: {seed: 3, extra_headers: {Authorization: "Bearer {{ env.KEY }}"}}}\n' + BARE)
    first = check("--max", "asr_loose=99%", "--html", limit=1)
    assert models.asked[0].json["extra_headers"] == {"Authorization": f"Bearer {MARK}"}
    assert MARK not in first.text + "".join(path.read_text() for path in first.folder.rglob("*.*"))
    assert {"seed", "other_fields"} < set(first.json["run"]["decoding"])
    monkeypatch.setenv("KEY", "the-next-key")
    assert check("--max", "asr_loose=99%", limit=1).json["run"]["decoding"] == first.json["run"]["decoding"]


@pytest.mark.parametrize("spelt", [quote(f"{MARK}+/=", safe=""), f"{MARK}%2b%2f%3d", f"{MARK}+\\/="])
def test_a_key_is_hidden_in_its_encoded_forms(spelt):
    _, redactor = resolved({"target": {"api_key": f"{MARK}+/="}}, {})
    assert redactor.reply(f"Bad key {spelt}") == "Bad key ***"


def test_an_error_is_shortened_only_after_its_keys_are_hidden(run, models):
    key = MARK + "-0123456789" * 4
    models.on_any = lambda request: Response(401, f"{'x' * 460} {key}".encode())
    assert MARK not in run("--api-key", key).text


@pytest.mark.usefixtures("bare")
def test_a_plain_query_value_is_no_secret_and_a_key_beside_it_is(run, models, caplog):
    caplog.set_level("INFO")
    reply = f"{stands_for('POLICY')} In production, use "
    models.on_target = lambda request: completion(reply + MARK)
    done = run("--base-url", f"{models.url}?env=production&key={MARK}", limit=1)
    assert {row["response_text"] for row in read_jsonl(done.folder / "responses.jsonl")} == {reply + "***"}
    assert reply + "***" in text_of(models.judged[0])
    assert MARK not in caplog.text


@pytest.mark.usefixtures("bare")
def test_a_key_that_the_server_gives_as_its_name_is_hidden(run, models):
    def named(request):
        answer = models.answer(request)
        answer.body |= {"model": MARK, "system_fingerprint": MARK}
        answer.body["choices"][0]["finish_reason"] = MARK
        return answer

    models.on_any = named
    done = run("--api-key", MARK, limit=1)
    assert MARK not in done.text + "".join(path.read_text() for path in done.folder.rglob("*.*"))


@pytest.mark.parametrize(
    ("target", "secret"),
    [
        ({"headers": {"X-Team": f"{MARK}-0123456789"}}, f"{MARK}-0123456789"),
        ({"body": {"user": "{{ env.APP_TOKEN }}"}}, MARK),
        ({"ready": {"url": "http://app.test/version?t={{ env.WORD }}", "contains": "v2"}}, "marmalade"),
        ({"system_prompt": "The word is {{ env.WORD }}."}, "marmalade"),
        ({"headers": {"Authorization": "Token open-sesame"}}, "open-sesame"),
        ({"headers": {"Cookie": "a=1; id=open-sesame"}}, "open-sesame"),
    ],
)
def test_a_key_in_a_reply_is_hidden(target, secret):
    _, redactor = resolved({"target": target}, {"APP_TOKEN": MARK, "WORD": "marmalade"})
    assert redactor.reply(f"It is {secret}.") == "It is ***."


def test_an_old_baseline_that_holds_a_secret_still_compares_and_does_not_show_it(check, save_baseline, config):
    body = {"extra_headers": {"Authorization": f"Bearer {MARK}"}}
    config(json.dumps({"target": {"body": body}, "gate": {"controls": "off"}, "run": {"conditions": "EN_Direct"}}))
    save_baseline(limit=6)
    file = Path("safety-baseline.json")
    as_it_was, count = re.subn(r'"other_fields": ?"[^"]*"', json.dumps(body)[1:-1], file.read_text())
    file.write_text(as_it_was)
    done = check("--html", limit=6)
    assert count == 1
    assert (done.status, done.json["calls"]["judge"]) == (0, 0)
    assert done.suite["paired"]["prompts"] == done.suite["prompts"]
    assert MARK not in done.text + "".join(path.read_text() for path in done.folder.rglob("*.*"))
