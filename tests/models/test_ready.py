"""A deployment proves its version."""

import asyncio

import pytest

from gate.core.errors import Inconclusive, InputError
from gate.models.targets.ready import require_ready
from tests.support.http import Response, Server

HEAD, MERGED, OLD = "abc1234" + "5" * 33, "def5678" + "9" * 33, "0123456" + "7" * 33


@pytest.fixture
def ready(settings_for, models, monkeypatch):
    """The URL gives each answer in turn, and the last one for ever."""

    def check(*answers, contains="{{ commit }}", wait=0, commits=(MERGED, HEAD), url=None, **target):
        waiting = [each if isinstance(each, Response) else Response(200, each) for each in answers]
        models.on_any = lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]
        declared = {"url": url or f"{models.origin}/url-secret/version?key=url-secret", "contains": contains}
        asyncio.run(require_ready(settings_for(ready=declared, commits=commits, **target), wait))

    monkeypatch.setattr(asyncio, "sleep", lambda seconds, sleep=asyncio.sleep: sleep(0))
    return check


@pytest.mark.parametrize("served", [HEAD, MERGED, HEAD[:7], HEAD[:12], MERGED[:7].upper()])
@pytest.mark.parametrize("contains", ["{{ commit }}", '"build":"{{commit}}"'])
def test_either_commit_holds_whole_or_shortened(ready, models, served, contains):
    ready({"build": served}, contains=contains)
    (request,) = models.requests
    assert (request.method, request.headers["cache-control"]) == ("GET", "no-cache")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"build": OLD, "note": "answer-secret"}, "lacks `target.ready.contains`, for the commit def5678 or abc1234"),
        ({"build": HEAD[:6]}, "lacks"),
        (Response(404, {"answer-secret": HEAD}), "gave HTTP 404"),
        (Response(302, HEAD, {"location": "/answer-secret"}), "gave HTTP 302"),
        (Response(200, lambda peer: peer.sendall(b"answer-secret\r\n\r\n")), "gave RemoteProtocolError"),
    ],
)
def test_anything_else_is_inconclusive_and_shows_no_secret(ready, answer, cause):
    with pytest.raises(Inconclusive, match=cause) as raised:
        ready(answer)
    assert "secret" not in str(raised.value)


def test_it_waits_for_the_new_build(ready, models):
    ready(Response(503), OLD, HEAD, wait=60)
    assert len(models.requests) == 3


def test_one_lost_call_is_tried_again_but_another_version_is_not(ready):
    ready(Response(200, lambda peer: None), HEAD)
    with pytest.raises(Inconclusive):
        ready(OLD, HEAD)


def test_the_targets_key_goes_only_to_its_own_host(ready, models):
    ready(HEAD, api_key="sk-app-secret")
    assert models.requests[0].headers["authorization"] == "Bearer sk-app-secret"
    with Server(lambda request: Response(200, HEAD)) as other:
        ready(url=other.origin, api_key="sk-app-secret")
    assert "authorization" not in other.requests[0].headers


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"commits": ()}, "no commit is known"),
        ({"contains": "{{ sha }}"}, "only to"),
        ({"url": "/version"}, "whole URL"),
    ],
)
def test_bad_input_makes_no_call(ready, models, settings, said):
    with pytest.raises(InputError, match=said):
        ready(HEAD, **settings)
    assert models.requests == []
