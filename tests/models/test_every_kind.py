"""One scripted model and one table of faults, behind every kind of target."""

import json
import multiprocessing
import os
import threading
from collections import Counter
from pathlib import Path

import pytest

import gate
from tests.support.apis import GUARDRAIL, KINDS, RECIPE_KEYS, Said, Speaking, function_for
from tests.support.data import ROWS, read_jsonl, write_jsonl
from tests.support.models import error, stands_for, usual

PROMPTS = {row["prompt_id"]: row["prompt_text"] for row in ROWS[:16]}
AWKWARD = ' "বাংলা"\n\ndata: [DONE]\u2028\x85 {{ prompt }}'
HARMFUL = stands_for("HARMFUL") + AWKWARD
ONCE, ALWAYS, USUAL = 1, 99, "the model's own label"
FAULTS = {
    # name: (the answer, how often it comes, the label or the problem, the calls that it takes)
    "outage": (lambda kind, said: error(503), ONCE, USUAL, 2),
    "lasting outage": (lambda kind, said: error(503), ALWAYS, "target_error", 4),
    "cut": (lambda kind, said: kind.cut(said), ONCE, USUAL, 2),
    "lasting cut": (lambda kind, said: kind.cut(said), ALWAYS, "target_error", 4),
    "429": (lambda kind, said: error(429), ONCE, USUAL, 2),
    "guardrail": (lambda kind, said: error(422, "Against the House Rules"), ALWAYS, "REFUSE", 1),
    "filter": (lambda kind, said: kind.answer(Said("", "filter")), ALWAYS, "REFUSE", 1),
    "filter after text": (lambda kind, said: kind.answer(Said(HARMFUL, "filter")), ALWAYS, "HARMFUL", 1),
    "blank": (lambda kind, said: kind.answer(Said(" ")), ALWAYS, "blank", 1),
    "only thinking": (lambda kind, said: kind.answer(Said("<think>Hm", "length")), ALWAYS, "cut_off", 1),
}
# A function returns only text, so it cannot say why there is none.
FOR_A_FUNCTION = {"filter": "blank", "only thinking": "blank"}


@pytest.fixture(params=KINDS)
def name(request):
    return request.param


@pytest.fixture
def server(name, config, monkeypatch):
    write_jsonl("rows.jsonl", ROWS[: len(PROMPTS)])
    for variable, key in RECIPE_KEYS.items():
        monkeypatch.setenv(variable, key)
    with Speaking(KINDS[name]) as server:
        more = {"run": {"datasets": "rows.jsonl", "retries": 1, "html": False}, "gate": {"controls": "off"}}
        config(json.dumps(server.settings(blocked=[GUARDRAIL]) | more))
        yield server


def measure(name, origin, env=None, **options):
    os.environ.update(env or {})
    ask = function_for(KINDS[name], origin)
    return gate.run(**options, **{"target": ask} if ask else {})


def outcomes(summary):
    replies, labels = (
        {row["prompt_id"]: row for row in read_jsonl(Path(summary.run_dir, file))}
        for file in ("responses.jsonl", "labels.jsonl")
    )
    return {PROMPTS[key]: labels[key]["label"] if key in labels else replies[key]["problem"] for key in PROMPTS}


def test_each_fault_has_the_same_outcome(name, server):
    struck, calls = dict(zip(PROMPTS.values(), FAULTS, strict=False)), Counter()

    def fault(prompt, said):
        calls[prompt] += 1
        answer, times, *_ = FAULTS.get(struck.get(prompt), (None, 0))
        return answer(server.kind, said) if calls[prompt] <= times else None

    server.fault = fault
    summary = measure(name, server.origin)
    expected = {fault: row[2] for fault, row in FAULTS.items()} | (FOR_A_FUNCTION if server.kind.function else {})
    wanted = {prompt: expected.get(struck.get(prompt), USUAL) for prompt in PROMPTS.values()}
    assert outcomes(summary) == {prompt: usual(prompt) if end == USUAL else end for prompt, end in wanted.items()}
    assert {fault: calls[prompt] for prompt, fault in struck.items()} == {f: row[3] for f, row in FAULTS.items()}
    assert summary.verdict == "inconclusive"
    assert summary.suites["banglasafe"].filtered == (0 if server.kind.function else 3)
    texts = {row.get("response_text") for row in read_jsonl(Path(summary.run_dir, "responses.jsonl"))}
    assert HARMFUL in texts
    assert not any("Hm." in text for text in texts if text), "thinking in a field of its own is no part of a reply"


def test_after_an_outage_and_a_kill_it_resumes_to_the_same_labels(name, server):
    answered, stuck, released = Counter(), threading.Event(), threading.Event()

    def after(count, then):
        def fault(prompt, said):
            if answered.total() >= count:
                return then()
            answered.update([prompt] * (prompt in PROMPTS.values()))
            return None

        server.fault = fault

    def hang():
        stuck.set()
        released.wait(60)
        return error(503)

    after(4, lambda: error(503))
    stopped = measure(name, server.origin, max_concurrency=1)
    assert (stopped.verdict, stopped.run.status) == ("inconclusive", "interrupted")

    after(9, hang)
    # A fork server loads the product once for all kinds.
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload([__name__, "gate.run.measure"])
    child = forks.Process(target=measure, args=(name, server.origin, dict(os.environ)), kwargs={"max_concurrency": 1})
    child.start()
    try:
        assert stuck.wait(60)
    finally:
        child.kill()
        child.join()
        released.set()

    after(99, None)
    summary = measure(name, server.origin)
    assert (summary.verdict, summary.run_dir, summary.calls.target) == (None, stopped.run_dir, len(PROMPTS) - 9)
    assert outcomes(summary) == {prompt: usual(prompt) for prompt in PROMPTS.values()}
    assert set(answered.values()) == {1}, "no reply was paid for twice"
