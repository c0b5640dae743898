"""The former way to make a `Target`, until the runner makes it itself."""

from types import SimpleNamespace
from typing import Any

from gate.models.targets.target import Target


class ModelTarget(Target):
    def __init__(self, chat: Any, system: str | None) -> None:
        config = SimpleNamespace(target=SimpleNamespace(system_prompt_file=None, system_prompt=system))
        settings: Any = SimpleNamespace(config=config, from_caller=SimpleNamespace(target=chat.line))
        super().__init__(settings, chat.endpoint, chat._shared)
