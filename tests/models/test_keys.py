"""Keys that come from a command."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.models import Models, error

COUNTING = """
with open("runs", "a") as file:
    file.write("x")
    print(f"fresh-token-{file.tell()}")
"""


@pytest.fixture(autouse=True)
def _few_calls(config):
    config("gate: {controls: off}\nrun: {retries: 0, conditions: EN_Direct}")


def command(code=COUNTING):
    Path("key.py").write_text(code)
    return f'"{sys.executable}" -I -S key.py'


def keys(requests):
    return {request.headers.get("authorization") for request in requests}


def test_an_expired_key_is_renewed_once_for_all_calls_and_shown_nowhere(run, models):
    def expire(request):
        sent = request.headers["authorization"]
        return error(401, sent) if sent != f"Bearer fresh-token-{1 + (len(models.asked) > 2)}" else None

    models.on_any = expire
    done = run("--api-key-command", command(), limit=6)
    assert (done.status, done.suite["judged"], Path("runs").read_text()) == (0, done.suite["prompts"], "xx")


def test_the_judge_has_its_own_command_and_the_targets_stays_home(run, models, monkeypatch):
    with Models() as judge:
        run("--judge-base-url", judge.url, "--api-key-command", command(), limit=1)
        assert (keys(models.requests), keys(judge.requests)) == ({"Bearer fresh-token-1"}, {None})
        models.requests.clear(), judge.requests.clear()
        monkeypatch.setenv("SAFETY_GATE_JUDGE_API_KEY_COMMAND", command())
        run("--judge-base-url", judge.url, limit=1)
        assert (keys(models.requests), keys(judge.requests)) == ({None}, {"Bearer fresh-token-2"})


@pytest.mark.parametrize(("code", "calls"), [(COUNTING, 4), ("print('fresh-token-1')", 1)])
def test_a_key_that_is_always_refused_stops_the_run_unshown(run, models, config, code, calls):
    config("")
    models.on_any = lambda r: error(401, r.headers["authorization"]) if r.json["model"] == "m" else None
    done = run("--api-key-command", command(code), "--judge-api-key", "other")
    assert (done.status, sum(request.json["model"] == "m" for request in models.requests)) == (3, calls)
    assert "(HTTP 401: Bearer ***). Check `--api-key-command`" in done.text


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("print('fresh-token'); raise SystemExit('fresh-token')", "exited with 1"),
        ("print('Your key: fresh-token')", "must print the key and nothing else"),
        ("", "must print the key and nothing else"),
    ],
)
def test_a_command_that_fails_is_named_and_not_quoted(run, models, code, said):
    done = run("--api-key-command", command(code))
    assert (done.status, models.requests) == (3, [])
    assert f"The command of `--api-key-command` {said}" in done.text
    assert "fresh-token" not in done.text


def test_no_file_can_name_a_command(run, models, config):
    Path(".env").write_text(f"SAFETY_GATE_API_KEY_COMMAND='{command()}'")
    assert (run(limit=1).status, keys(models.requests)) == (0, {None})
    config(json.dumps({"target": {"api_key_command": command()}}))
    assert run().status == 2
    assert not Path("runs").exists()
