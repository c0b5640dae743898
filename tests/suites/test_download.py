"""Downloads, from a scripted hub."""

import hashlib
import json
import ssl
from pathlib import Path

import pytest
import trustme

from gate.core.errors import GateError, Inconclusive
from gate.core.suite import Source
from gate.suites.declare import built_in
from gate.suites.download import Download, fetch
from tests.suites.samples import loaded, own, texts
from tests.support.data import ROWS, write_jsonl
from tests.support.http import Response, Server

BODY, NEWER = ("".join(json.dumps(row) + "\n" for row in ROWS[:count]).encode() for count in (5, 6))
COMMIT, LATER = "1a" * 20, "2b" * 20


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr("tenacity.nap.time.sleep", asked.append)
    return asked


@pytest.fixture
def hub():
    with Server(lambda request: Response(200, BODY, {"x-repo-commit": COMMIT})) as server:
        yield server


def fetched(hub, revision="main", **env):
    return fetch(built_in("banglasafe").rows[0], revision, {"HF_ENDPOINT": hub.origin + "/", **env})


def test_a_download_follows_the_hub_and_keeps_its_token_home(hub):
    with Server(lambda request: Response(200, BODY)) as cdn:
        hub.handle = lambda request: Response(302, b"", {"location": f"{cdn.origin}/blob", "x-repo-commit": COMMIT})
        found = loaded("banglasafe", {"HF_ENDPOINT": hub.origin, "HF_TOKEN": " hf_token\n"}, revision="refs/pr/1")
    (asked,) = hub.requests
    assert asked.target == "/datasets/BanglaLLM/BanglaSafe/resolve/refs%2Fpr%2F1/prompts.jsonl"
    assert asked.headers["authorization"] == "Bearer hf_token"
    assert "authorization" not in cdn.requests[0].headers
    assert (found.dataset.commit, found.dataset.revision) == (COMMIT, "refs/pr/1")


@pytest.mark.parametrize(
    ("commit", "expected"),
    [(LATER, Download(NEWER, LATER)), ("", Download(NEWER)), (COMMIT, Download(BODY, COMMIT))],
    ids=["moved", "a mirror that names no commit", "not moved, so not read"],
)
def test_a_branch_is_checked_for_changes(hub, commit, expected):
    fetched(hub)
    hub.handle = lambda request: Response(200, NEWER, {"x-repo-commit": commit})
    assert fetched(hub) == expected
    assert fetched(hub, HF_HUB_OFFLINE="1") == expected
    assert len(hub.requests) == 2


def test_a_commit_is_downloaded_once(hub):
    assert fetched(hub, COMMIT) == fetched(hub, COMMIT)
    assert len(hub.requests) == 1


def test_offline_the_cached_copy_serves_at_once(hub, closed_url, waits, capsys):
    fetched(hub)
    assert fetched(hub, HF_ENDPOINT=closed_url) == Download(BODY, COMMIT)
    assert "the cached copy is used" in capsys.readouterr().err
    assert waits == []


def test_offline_banglasafes_own_cache_serves(hub, closed_url):
    write_jsonl(Path.home() / ".cache/banglasafe/prompts-main.jsonl", ROWS[:6])
    assert len(fetched(hub, HF_ENDPOINT=closed_url).data.splitlines()) == 6
    assert fetched(hub).data == BODY


def half(connection):
    connection.sendall(f"HTTP/1.1 200 OK\r\ncontent-length: {len(BODY)}\r\n\r\n".encode() + BODY[:20])


@pytest.mark.parametrize(
    ("response", "status", "said"),
    [
        (Response(200, half), 3, "--dataset"),
        (Response(200, b"<html>Log in</html>"), 3, "web page"),
        (Response(429, b"", {"ratelimit": '"resolvers";r=0;t=0'}), 3, "429"),
        (Response(404, b"", {"x-error-code": "RevisionNotFound"}), 2, "--revision"),
        (Response(401, b"", {"x-error-code": "GatedRepo"}), 3, "HF_TOKEN"),
    ],
)
def test_a_failed_download_is_explained_and_never_cached(hub, response, status, said):
    healthy, hub.handle = hub.handle, lambda request: response
    with pytest.raises(GateError, match=said) as caught:
        fetched(hub)
    assert caught.value.exit_status == status
    hub.handle = healthy
    assert fetched(hub, HF_HUB_OFFLINE="1").data == BODY
    hub.handle = lambda request: response
    assert fetched(hub).data == BODY


def test_a_download_waits_as_long_as_it_is_asked_to(hub, waits):
    answers = [Response(200, BODY), Response(429, b"", {"retry-after": "2.5"})]
    hub.handle = lambda request: answers.pop()
    assert fetched(hub).data == BODY
    assert waits == [2.5]


def test_a_download_trusts_a_private_authority_and_follows_a_rename(monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(Path("ca.pem").absolute()))
    moved = Response(301, b"", {"location": "/new.txt"})
    with Server(lambda r: moved if "old" in r.target else Response(200, b"Say one.\nSay two."), tls=tls) as server:
        assert texts(own(f"[{{url: '{server.origin}/old.txt'}}]")) == ["Say one.", "Say two."]


def test_a_pinned_download_is_checked_and_made_once(hub):
    with pytest.raises(Inconclusive, match="SHA-256 differs"):
        fetch(Source(url=f"{hub.origin}/r.jsonl", sha256="0" * 64), "main", {})
    pinned = Source(url=f"{hub.origin}/r.jsonl", sha256=hashlib.sha256(BODY).hexdigest())
    assert fetch(pinned, "main", {}).data == fetch(pinned, "main", {}).data == BODY
    assert len(hub.requests) == 2
