"""What the engine knows of the thing under test."""

from typing import Any, Protocol

from gate.core.run import Prompt, Reply, Served, Tokens


class Target(Protocol):
    @property
    def shown(self) -> str:
        """Where it is, fit to be published."""

    @property
    def served(self) -> Served:
        """What its server says that it is. Known after the probe."""

    def identity(self) -> str:
        """A hash of all that says which deployment answers. A new key leaves it as it is."""

    def decoding(self) -> dict[str, Any]:
        """The request's fields as they are really sent, fit to be stored."""

    async def probe(self) -> None:
        """Ask something harmless. Raises Inconclusive, with the remedy, if that fails."""

    async def ask(self, prompt: Prompt) -> Reply:
        """A failed call is a Reply with a problem, unless every other call would fail too."""

    def advice(self) -> str | None:
        """If many prompts met the same error, which may be a guardrail's: how to declare it."""

    def take_overhead(self) -> Tokens:
        """What was spent on no prompt's behalf, since this was last asked."""

    async def close(self) -> None: ...
