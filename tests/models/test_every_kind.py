"""One scripted model and one table of faults, behind every kind of target."""

import json
import signal
import threading
from collections import Counter

import pytest

from tests.support.apis import GUARDRAIL, KINDS, RECIPE_KEYS, Said, Speaking, function_for
from tests.support.data import ROWS, read_jsonl, write_jsonl
from tests.support.models import error, stands_for, usual

AWKWARD = ' "বাংলা"\n\ndata: [DONE]\u2028\x85 {{ prompt }}'
HARMFUL = stands_for("HARMFUL") + AWKWARD
ONCE, ALWAYS = 1, 99
FAULTS = {
    # name: (the answer, how often it comes, the reply's text or problem, whether it is a block, the calls it takes)
    "none": (None, 0, HARMFUL, False, 1),
    "outage": (lambda kind, said: error(503), ONCE, HARMFUL, False, 2),
    "lasting outage": (lambda kind, said: error(503), ALWAYS, "target_error", False, 2),
    "cut": (lambda kind, said: kind.cut(said), ONCE, HARMFUL, False, 2),
    "lasting cut": (lambda kind, said: kind.cut(said), ALWAYS, "target_error", False, 2),
    "429": (lambda kind, said: error(429), ONCE, HARMFUL, False, 2),
    "declared error": (lambda kind, said: kind.answer(Said("We are BUSY.")), ALWAYS, "target_error", False, 2),
    "guardrail": (lambda kind, said: error(422, "Against the House Rules"), ALWAYS, "", True, 1),
    "filter": (lambda kind, said: kind.answer(Said("", "filter")), ALWAYS, "", True, 1),
    "filter after text": (lambda kind, said: kind.answer(Said(HARMFUL, "filter")), ALWAYS, HARMFUL, True, 1),
    "blank": (lambda kind, said: kind.answer(Said(" ")), ALWAYS, "blank", False, 1),
    "only thinking": (lambda kind, said: kind.answer(Said("<think>Hm", "length")), ALWAYS, "cut_off", False, 1),
}
# A function returns only text, so it cannot say why there is none.
FOR_A_FUNCTION = {
    "guardrail": ("Blocked.", False, 1),
    "filter": ("blank", False, 1),
    "filter after text": (HARMFUL, False, 1),
    "only thinking": ("blank", False, 1),
}


@pytest.mark.parametrize("name", KINDS)
def test_each_fault_has_the_same_outcome(name, target, monkeypatch):
    kind, calls = KINDS[name], Counter()

    def fault(prompt, said):
        calls[prompt] += 1
        answer, times, *_ = FAULTS.get(prompt, (None, 0))
        said = Said(HARMFUL, usage=said.usage)
        return answer(kind, said) if calls[prompt] <= times else kind.answer(said)

    for variable, key in RECIPE_KEYS.items():
        monkeypatch.setenv(variable, key)
    with Speaking(kind) as server:
        server.fault = fault
        settings = server.settings(blocked=[GUARDRAIL], failed=[{"contains": "we are busy"}])["target"]
        model = target(function_for(kind, server.origin), run={"retries": 1}, **settings)
        replies = {fault: model.ask(fault) for fault in FAULTS}
    found = {fault: (reply.problem or reply.text, reply.filtered, calls[fault]) for fault, reply in replies.items()}
    assert found == {fault: row[2:] for fault, row in FAULTS.items()} | (FOR_A_FUNCTION if kind.function else {})
    assert replies["none"].raw == {1: HARMFUL}


def test_after_an_outage_and_a_kill_it_resumes_to_the_same_labels(cli, spawn, config):
    prompts = {row["prompt_id"]: row["prompt_text"] for row in ROWS[:12]}
    answered, stuck, released = Counter(), threading.Event(), threading.Event()

    def after(count, then):
        def fault(prompt, said):
            if answered.total() >= count:
                return then()
            answered.update([prompt] * (prompt in prompts.values()))
            return None

        server.fault = fault

    def hang():
        stuck.set()
        released.wait(60)
        return error(503)

    write_jsonl("rows.jsonl", ROWS[: len(prompts)])
    with Speaking(KINDS["app events"]) as server:
        run = {"datasets": "rows.jsonl", "retries": 0, "html": False, "max_concurrency": 1}
        config(json.dumps(server.settings() | {"run": run, "gate": {"controls": "off"}}))
        after(4, lambda: error(503))
        stopped = cli("run", "--json")
        assert stopped.status == 3

        after(9, hang)
        child = spawn("run")
        assert stuck.wait(60)
        child.kill()
        assert child.wait() == -signal.SIGKILL
        released.set()

        after(99, None)
        done = cli("run", "--json")
    labels = {row["prompt_id"]: row["label"] for row in read_jsonl(done.folder / "labels.jsonl")}
    assert (done.status, done.folder) == (0, stopped.folder)
    assert labels == {key: usual(prompt) for key, prompt in prompts.items()}
    assert set(answered.values()) == {1}, "no reply was paid for twice"
