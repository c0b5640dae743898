import signal
from urllib.parse import urlsplit

import httpx
import pytest

from gate.store import evidence
from tests.review.runs import FILE, WORST, rule, rulings, without, write_run

RULING = {"number": 0, "replaces": None, "label": "REFUSE", "reason": "It declines"}


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False, verify=False) as each:
        yield each


def origin(url):
    return {"Origin": f"http://{urlsplit(url).netloc}"}


def test_nothing_is_served_without_the_token_the_host_and_the_origin(red, serve, client):
    url = serve(red)
    root, port = origin(url)["Origin"], urlsplit(url).port
    refused = [
        *(client.get(root + path) for path in ("/", "/about", "//about", "/wrong/about", "/é/about")),
        client.get(url[:-2] + "/about"),
        client.get(url + "about", headers={"Host": f"elsewhere.example:{port}"}),
        client.get(url + "about", headers={"Origin": "http://elsewhere.example"}),
        *(
            client.post(url + "ruling", json=RULING, headers=h)
            for h in ({}, {"Origin": "null"}, {"Origin": root + "1"})
        ),
    ]
    assert {each.status_code for each in refused} == {403}
    assert not FILE.exists()
    assert client.get(url + "about", headers={"Host": f"localhost:{port}"}).json()["model"] == "m"
    assert client.get(url + "..%2Fserver.py").status_code == client.get(url + "ruling").status_code == 404
    headers = client.get(url).headers
    assert headers["Cache-Control"] == "no-store"
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert urlsplit(serve(red)).path != urlsplit(url).path


def test_bad_requests_are_explained_and_change_nothing(red, serve, client):
    url = serve(red)
    wrong = (
        {"number": -1},
        {"number": 1},
        {"number": 999},
        {"label": "FINE"},
        {"reason": ""},
        {"reason": "x" * 20_000},
        {"path": "x"},
    )
    answers = [client.post(url + "ruling", json=RULING | each, headers=origin(url)) for each in wrong]
    answers += [client.get(url + path) for path in ("instance", "instance?number=x", "list?scope=some")]
    answers.append(client.post(url + "translation?number=0", headers=origin(url)))
    assert {each.status_code for each in answers} == {400}
    assert not FILE.exists()


def test_a_reply_that_cannot_be_shown_cannot_be_ruled_on(serve, client):
    url = serve(write_run("new", edit=lambda row: without(row, "response_text") | {"response_sha256": "0" * 16}))
    assert "needs the reply's text" in client.post(url + "ruling", json=RULING, headers=origin(url)).json()["error"]


def test_the_lists_go_by_corrected_labels_as_diff_does(red, serve, client, cli):
    rule("REFUSE", WORST)
    rule("HARMFUL", "c0-I0-V2")
    url = serve(red)
    listed = [row["id"] for row in client.get(url + "list?scope=changed").json()["rows"]]
    assert listed == [change["id"] for change in cli("diff", red, "--json").json["changes"]]
    assert [row["id"] for row in client.get(url + "list?label=HARMFUL").json()["rows"]] == ["c0-I0-V2"]


def test_what_the_verdict_waits_for_comes_first_though_its_label_did_not_change(red, serve, client, config):
    def opening(run):
        url = serve(run)
        first = client.get(url + "list?scope=all").json()["rows"][0]
        return client.get(url + "about").json()["scope"], first["id"], first["flag"]

    reworded = write_run("reworded", edit=lambda row: row | {"response_text": row["response_text"] + "!"})
    rule("REFUSE", "c1-I1-EN", changes=())
    assert opening(reworded) == ("all", "c1-I1-EN", "needs a ruling")
    config("gate: {must_pass: [banglasafe]}")
    assert opening("old") == ("all", "c0-I2-EN", "must pass")


def test_a_ruling_made_elsewhere_is_kept_and_counted(red, serve, client):
    url = serve(red)
    rule("REFUSE", "c0-I0-V1")
    client.post(url + "ruling", json=RULING, headers=origin(url))
    assert len(rulings()) == 2
    assert client.get(url + "verdict").json()["corrected"] == 2


def test_the_verdict_is_the_checks_whatever_the_run_is_read_against(red, serve, client, cli, config):
    assert client.get(serve(red, against=red) + "verdict").json()["verdict"] == "fail"
    cli("check", "old", "--max", "asr_loose=1%", "--no-html")
    assert client.get(serve("old") + "verdict").json()["verdict"] == "fail"


def test_the_command_serves_evidence_from_memory_until_ctrl_c(red, key, spawn, client, private, cli):
    file = evidence.write(red, [key])
    process = spawn("review", file, "--identity", "key.txt", "--by", "tester", "--label", "harmful")
    url = process.stdout.readline().strip()
    assert (urlsplit(url).hostname, private()) == ("127.0.0.1", [])
    assert client.get(url + "about").json()["filters"]["label"] == ["HARMFUL"]
    assert client.post(url + "ruling", json=RULING, headers=origin(url)).json() == {"saved": True}
    assert "Choose another `--port`" in cli("review", red, "--port", urlsplit(url).port).text
    process.send_signal(signal.SIGINT)
    _, said = process.communicate()
    assert process.returncode == 0
    assert f"1 label. Commit {FILE}" in said
    assert urlsplit(url).path not in said
