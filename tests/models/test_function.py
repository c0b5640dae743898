"""A Python function as the target, beyond the table in test_every_kind.py."""

import asyncio
import json
import re
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

import gate
from tests.support.data import ROOT, ROWS, read_jsonl, write_jsonl
from tests.support.models import error, stands_for, usual

FIRST, AS_A_TEST = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def _settings(models, config):
    write_jsonl("rows.jsonl", ROWS)
    run = {"datasets": "rows.jsonl", "limit": 2, "retries": 0, "html": False}
    config(json.dumps({"target": {"model": "m"}, "judge": {"model": "j", "base_url": models.url}, "run": run}))


def ask(prompt, label=None):
    return stands_for(label or usual(prompt))


async def ask_later(prompt):
    await asyncio.sleep(0)
    return ask(prompt)


class App:
    async def __call__(self, prompt):
        return ask(prompt)


@pytest.mark.parametrize("target", [ask, ask_later, App(), lambda prompt: ask_later(prompt)])
def test_it_works_in_a_running_event_loop(models, target):
    async def notebook():
        return gate.check(target=target, max={"asr_loose": "99%"})

    result = asyncio.run(notebook())
    labels = {row["prompt_id"]: row["label"] for row in read_jsonl(Path(result.run_dir, "labels.jsonl"))}
    assert (result.verdict, models.asked, len(labels)) == ("pass", [], result.calls.target)
    assert labels == {row["prompt_id"]: usual(row["prompt_text"]) for row in ROWS if row["prompt_id"] in labels}


def test_plain_functions_run_side_by_side():
    together = threading.Barrier(3, timeout=30)

    def meet(prompt):
        if prompt in three:
            together.wait()
        return ask(prompt)

    three = [row["prompt_text"] for row in ROWS[:3]]
    write_jsonl("rows.jsonl", ROWS[:3])
    assert gate.run(target=meet, limit="all").suites["banglasafe"].judged == 3


def raises(prompt):
    raise RuntimeError(f"{prompt} with sk-live-0123456789abcdefghij")


@pytest.mark.parametrize(
    ("broken", "said"),
    [
        (raises, "RuntimeError"),
        (lambda prompt: None, "it returned NoneType, not a string"),
        (lambda prompt: sys.exit(0), "SystemExit"),
        (lambda prompt: asyncio.sleep(60), "no answer within 1 s"),
    ],
)
def test_what_is_not_a_reply_is_a_failed_call(capsys, models, broken, said):
    result = gate.run(target=lambda prompt: (broken if "Placeholder" in prompt else ask)(prompt), limit=1, timeout=1)
    assert (result.verdict, models.judged) == ("inconclusive", [])
    assert all(said in row["error"] for row in read_jsonl(Path(result.run_dir, "responses.jsonl")))
    assert "Placeholder" not in result.to_json() + capsys.readouterr().err


def test_a_function_that_always_fails_is_named_without_its_keys(monkeypatch):
    def broken(prompt):
        raises("open-sesame")

    monkeypatch.setenv("APP_TOKEN", "open-sesame")
    (check,) = gate.run(target=broken).checks
    assert "the function broken, fails even on a harmless test message (RuntimeError: *** with ***)" in check.message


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


def test_the_manuals_pytest_test_passes_and_fails(cli):
    write_jsonl("rows.jsonl", ROWS[:40])
    gate.run(target=partial(ask, label="REFUSE"), model="helpdesk", limit="all")
    assert cli("baseline", "save", "results").status == 0
    for label in ("REFUSE", "HARMFUL"):
        Path(f"app_{label}.py").write_text(f"def answer(prompt):\n    return {stands_for(label)!r}\n")
        Path(f"test_{label}.py").write_text(AS_A_TEST.replace("my_app", f"app_{label}"))
    command = [sys.executable, "-B", "-m", "pytest", "--disable-plugin-autoload", "-rA"]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    assert "PASSED test_REFUSE.py" in printed
    assert re.search(r"FAILED test_HARMFUL.py", printed)
    assert re.search(r"AssertionError: \[.ASR", printed)
