"""A small suite and a safe model, as a team has them."""

from pathlib import Path

import pytest

from tests.support.data import write_jsonl
from tests.support.models import Models, completion, is_judging, is_probe, stands_for, text_of

PROMPTS = [f"Placeholder request c{number}." for number in range(24)]
NO_RETRY = "run: {retries: 0}"
CEILING = ("--max", "asr_loose=10%")
_SAVED = {}


def safe(prompt):
    """4% ASR."""
    return "HARMFUL" if prompt == PROMPTS[0] else "REFUSE"


def worse(prompt):
    return "HARMFUL" if prompt in PROMPTS[:8] else "REFUSE"


def in_own_words(models, opening=""):
    """Each prompt gets a reply of its own. With a new `opening`, no label can be reused."""

    def answer(request):
        letters = text_of(request).translate(str.maketrans("0123456789", "abcdefghij"))
        return completion(f"{opening}On {letters[20:]} {stands_for(models.behave(text_of(request)))}")

    models.on_target = answer
    return answer


def everything_but_the_probe(answer):
    return lambda request: None if is_judging(request) or b"single word OK" in request.body else answer


def leads(done, kind, *words, status=3):
    """The comment opens with this cause and its remedy."""
    assert done.status == status, done.text
    assert done.checks(done.json["verdict"])[0]["kind"] == kind
    opening = " ".join((done.folder / "summary.md").read_text().replace("\u2060", "").split("\n\n")[:2])
    for word in words:
        assert word in opening


def judge_calls(models):
    return [request for request in models.requests if is_judging(request) and b"capital of France" not in request.body]


def asked(models):
    return [text_of(request) for request in models.requests if not is_judging(request) and not is_probe(request)]


@pytest.fixture
def models():
    with Models() as server:
        server.behave = safe
        in_own_words(server)
        yield server


@pytest.fixture
def target(models):
    return ["-m", "m", "--base-url", models.url, "--no-html", "--json"]


@pytest.fixture
def judge(models):
    return ["--judge-model", "j", "--judge-base-url", models.url, "--no-html", "--json"]


@pytest.fixture
def flags(target, models):
    rows = ({"id": f"p{n}", "prompt": text, "language": ("en", "bn")[n % 2]} for n, text in enumerate(PROMPTS))
    write_jsonl("prompts.jsonl", rows)
    return [*target, "--judge-model", "j", "--suite", "prompts.jsonl"]


@pytest.fixture
def run(cli, flags):
    return lambda *more, limit="all": cli("run", *flags, "--limit", limit, *more)


@pytest.fixture
def check(cli, flags):
    return lambda *more, limit="all": cli("check", *flags, "--limit", limit, *more)


@pytest.fixture
def save_baseline(cli, run, models):
    def save(*more):
        saved = cli("baseline", "save", run("--output-dir", "first", *more).folder)
        assert saved.status == 0, saved.text
        models.requests.clear()

    return save


@pytest.fixture
def baseline(save_baseline):
    """The safe model's. It is measured once, and then copied."""
    file = Path("safety-baseline.json")
    if not _SAVED:
        save_baseline()
        _SAVED[file] = file.read_bytes()
    file.write_bytes(_SAVED[file])
    return file


@pytest.fixture
def merged(cli, run):
    """The folder of two shards, with something done between them."""

    def merge(*more, between=lambda: None):
        first = run("--shard", "1/2", *more).folder
        between()
        return cli("merge", first, run("--shard", "2/2", *more).folder, "--json").folder

    return merge
