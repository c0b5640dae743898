import asyncio
import json
import os
from contextlib import ExitStack

import pytest

from gate.core.files.local import LOCAL
from gate.core.run import Prompt, PromptKey, Record, Turn
from gate.core.text import Redactor
from gate.models import client
from gate.models.outcomes import Question
from gate.models.targets.target import Target
from gate.models.throttle import Budget, together
from gate.settings.config import Settings
from gate.settings.endpoint import FromCaller
from gate.settings.file import from_yaml
from gate.settings.merge import merge
from gate.settings.resolve import endpoint


@pytest.fixture(autouse=True)
def _no_backoff(monkeypatch):
    """Only a wait that the server asks for is kept."""
    pause = client._pause
    monkeypatch.setattr(client, "_pause", lambda failure, tries: pause(failure, tries) if failure.wait else 0)


def prompt_of(*turns):
    """One text is a single prompt. Of several, each is the user's unless it is a (role, text)."""
    turns = tuple(Turn("user", turn) if isinstance(turn, str) else Turn(*turn) for turn in turns or ["Placeholder"])
    record = Record(PromptKey("cases", "general", "case-1"), "case-1", {})
    return Prompt(record, "\n".join(turn.text for turn in turns), turns if len(turns) > 1 else ())


class Driven:
    """A Target without the runner around it."""

    def __init__(self, settings, loop):
        where, redactor, self.warnings = endpoint(settings, "target"), Redactor(), []
        redactor.add(where.secrets.keys, where.secrets.private)
        run = settings.config.run
        self.shared = client.Shared(run, Budget(run.max_cost), redactor, self.warnings.append)
        self.target, self.loop = Target(settings, where, self.shared), loop

    def __getattr__(self, name):
        return getattr(self.target, name)

    def run(self, work):
        return self.shared.caller.run(self.loop.create_task(work))

    def ask(self, *turns):
        return self.run(self.target.ask(prompt_of(*turns)))

    def ask_all(self, count):
        return self.run(together([self.target.ask(prompt_of(f"Placeholder {number}")) for number in range(count)]))

    def once(self):
        return self.run(self.target.chat.once(Question("Placeholder"))).outcome


@pytest.fixture
def settings_for(models):
    def make(function=None, run=(), commits=(), **target):
        layer = {"target": {"model": "m", "base_url": models.url} | target, "run": {"retries": 0} | dict(run)}
        env = dict(os.environ)
        config = merge(from_yaml(json.dumps(layer), "the test"), {}, env, "the test")
        return Settings(config, env, LOCAL, LOCAL, from_caller=FromCaller(target=function), commits=commits)

    return make


@pytest.fixture
def target(settings_for):
    """Makes a target from the settings of `target:`, by default for `models`, and probes it."""

    def make(function=None, probe=True, **settings):
        driven = Driven(settings_for(function, **settings), runner.get_loop())
        held.callback(lambda: driven.run(driven.chat.close()))
        if probe:
            driven.run(driven.probe())
        return driven

    with asyncio.Runner() as runner, ExitStack() as held:
        yield make


@pytest.fixture
def reply_to(target, models):
    def ask(response, **settings):
        models.on_target = lambda request: response
        return target(**settings).ask()

    return ask
