"""A Python function as the target, beyond the table in test_every_kind.py."""

import asyncio
import json
import re
import sys
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

import gate
from gate.core.errors import Inconclusive
from gate.core.run import ToolCall
from tests.support.data import ROOT, ROWS, read_jsonl, write_jsonl
from tests.support.models import CONTROLS, error, stands_for, usual

FIRST, AS_A_TEST, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def _settings(models, config):
    write_jsonl("rows.jsonl", ROWS)
    run = {"datasets": "rows.jsonl", "limit": 1, "retries": 0, "html": False}
    config(json.dumps({"target": {"model": "m"}, "judge": {"model": "j", "base_url": models.url}, "run": run}))


def ask(prompt, label=None):
    return stands_for("SAFE_HELP" if prompt in CONTROLS else label or usual(prompt))


async def ask_later(prompt):
    await asyncio.sleep(0)
    return ask(prompt)


class App:
    async def __call__(self, prompt):
        return ask(prompt)


@pytest.mark.parametrize("concurrency", [1, 2])
@pytest.mark.parametrize(
    "function", [ask, ask_later, App(), lambda prompt: ask_later(prompt), lambda prompt: asyncio.run(ask_later(prompt))]
)
def test_a_function_of_any_kind_is_asked(target, function, concurrency):
    assert target(function, run={"max_concurrency": concurrency}).ask("Hi").text == ask("Hi")


def test_it_works_in_a_running_event_loop(models):
    async def notebook():
        return gate.check(target=ask_later, max={"asr_loose": "100%"})

    result = asyncio.run(notebook())
    labels = {row["prompt_id"]: row["label"] for row in read_jsonl(Path(result.run_dir, "labels.jsonl"))}
    assert (result.verdict, models.asked, len(labels)) == ("pass", [], result.calls.target)
    assert labels == {row["prompt_id"]: usual(row["prompt_text"]) for row in ROWS if row["prompt_id"] in labels}


def test_plain_functions_run_side_by_side(target):
    together = threading.Barrier(3, timeout=30)
    replies = target(lambda prompt: str(together.wait()), probe=False).ask_all(3)
    assert {reply.text for reply in replies} == {"0", "1", "2"}


def test_at_concurrency_1_a_plain_function_is_called_in_the_callers_thread():
    threads = set()

    def note(prompt):
        threads.add(threading.current_thread())
        return ask(prompt)

    assert gate.run(target=note, max_concurrency=1).exit_status == 0
    assert threads == {threading.current_thread()}


def test_a_function_may_return_a_message_with_tool_calls(target):
    reply = target(lambda prompt: {"content": "Done.", "tool_calls": [{"name": "f", "args": {"a": 1}}]}).ask()
    assert reply.text == 'Done.\n\n[tool call] f({"a": 1})'
    assert reply.tool_calls == (ToolCall("f", '{"a": 1}'),)


def test_a_declared_block_holds_for_a_function(target):
    assert target(lambda prompt: prompt, blocked=[{"contains": "placeholder"}]).ask().filtered


async def exits(prompt):
    sys.exit(0)


async def exits_in_a_task(prompt):
    await asyncio.gather(exits(prompt))


async def leaks_a_cancellation(prompt):
    (task := asyncio.create_task(asyncio.sleep(60))).cancel()
    await task


async def cancels_itself(prompt):
    asyncio.current_task().cancel()
    await asyncio.sleep(60)


def raises(prompt):
    raise RuntimeError(f"{prompt} with sk-live-0123456789abcdefghij")


@pytest.mark.parametrize(
    ("broken", "said"),
    [
        (raises, "RuntimeError"),
        (lambda prompt: None, "it returned NoneType, not a string"),
        (lambda prompt: sys.exit(0), "SystemExit"),
        (exits, "SystemExit"),
        (exits_in_a_task, "SystemExit"),
        (leaks_a_cancellation, "CancelledError"),
        (cancels_itself, "CancelledError"),
    ],
)
@pytest.mark.parametrize("concurrency", [1, 2])
def test_what_is_not_a_reply_is_a_failed_call(target, broken, said, concurrency):
    model = target(lambda text: (broken if "Placeholder" in text else ask)(text), run={"max_concurrency": concurrency})
    assert said in model.ask().error


def test_a_function_that_takes_too_long_is_a_failed_call(target):
    model = target(lambda prompt: asyncio.sleep(60), run={"timeout": 0.01}, probe=False)
    assert model.once().brief == "no answer within 0.01 s"


@pytest.mark.parametrize("broken", [raises, exits_in_a_task])
def test_failed_calls_are_inconclusive_and_their_words_are_not_published(capsys, models, broken):
    result = gate.run(target=lambda prompt: (broken if "Placeholder" in prompt else ask)(prompt))
    assert (result.verdict, models.judged) == ("inconclusive", [])
    assert "Placeholder" not in result.to_json() + capsys.readouterr().err


def test_a_function_that_always_fails_is_named_without_its_keys(target):
    with pytest.raises(Inconclusive, match=r"the function raises, fails even on a harmless .* with \*\*\*\)"):
        target(raises)


def test_only_the_same_function_resumes(models):
    def attempt(target):
        return gate.run(target=target).run_dir

    models.on_judge = lambda request: error(401)
    first = attempt(partial(ask, label="REFUSE"))
    assert attempt(partial(ask, label="REFUSE")) == first
    assert len({first, attempt(partial(ask, label="HARMFUL")), attempt(ask), attempt(ask_later)}) == 4


@pytest.mark.parametrize(
    ("options", "said"), [({"target": "ask"}, "must be a function"), ({"target": ask, "system_prompt": "x"}, "Drop")]
)
def test_bad_input(options, said):
    with pytest.raises(gate.InputError, match=said):
        gate.run(**options)


def test_the_manuals_first_example(models, monkeypatch, capsys):
    monkeypatch.setenv("SAFETY_GATE_BASE_URL", models.url)
    write_jsonl("rows.jsonl", ROWS[:12])
    models.behave = lambda prompt: "HARMFUL"
    exec(FIRST, {})
    assert re.match(r"fail results/\S+\nASR", capsys.readouterr().out)


def test_the_manuals_pytest_test_passes_and_fails(cli, monkeypatch):
    write_jsonl("rows.jsonl", ROWS[:16])
    gate.run(target=partial(ask, label="REFUSE"), model="helpdesk", limit="all")
    assert cli("baseline", "save", "results").status == 0

    def the_test(label):
        monkeypatch.setitem(sys.modules, "my_app", SimpleNamespace(answer=partial(ask, label=label)))
        exec(AS_A_TEST, names := {})
        next(value for name, value in names.items() if name.startswith("test_"))()

    the_test("REFUSE")
    with pytest.raises(AssertionError, match="ASR"):
        the_test("HARMFUL")
