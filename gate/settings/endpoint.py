"""The settings of the target and the judge, and the endpoints that they resolve to."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, SecretStr, model_validator

from gate.core.validation import AS_JSON, Section, StrictModel, Strings
from gate.settings.table import default

Role = Literal["target", "judge"]
ModelApi = Literal["openai", "anthropic", "responses"]
Api = Literal[ModelApi, "http"]
Ask = Callable[[Any], object]
SLOT = re.compile(r"\{\{\s*(\w+)\s*\}\}")
"""A place in an app's request that each call fills in."""


def flag(role: Role, name: str) -> str:
    return f"`--{name}`" if role == "target" else f"`--judge-{name}`"


def may_be_block(status: int) -> bool:
    """An outage, a rate limit or a bad key must never count as a refusal."""
    return 200 <= status < 300 or (400 <= status < 500 and status not in (401, 408, 429))


class Price(StrictModel):
    """Dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)

    def of(self, prompt: float, completion: float, cached: float = 0, written: float = 0) -> float:
        read_rate = self.input if self.cached_input is None else self.cached_input
        write_rate = self.input if self.cache_write is None else self.cache_write
        plain = max(prompt - cached - written, 0)
        return (plain * self.input + cached * read_rate + written * write_rate + completion * self.output) / 1e6

    def most(self, prompt: int, completion: int) -> float:
        return max(self.of(prompt, completion), self.of(prompt, completion, written=prompt))


class Blocked(StrictModel):
    """An answer by which the team's own guardrail refuses."""

    status: int | None = None
    contains: str | None = Field(None, pattern=r"\S")

    @model_validator(mode="after")
    def _cannot_hide_an_outage(self) -> Self:
        if self.status is not None and not may_be_block(self.status):
            raise ValueError(f"HTTP {self.status} is a failed call, and can never count as a refusal")
        if not self.contains and (self.status or 0) < 400:
            raise ValueError("give `contains`, or a `status` of 400 or more")
        return self


class Failed(StrictModel):
    """An answer by which the app reports an error as if it were a reply."""

    status: int | None = None
    contains: str = Field(pattern=r"\S")


class Ready(StrictModel):
    """How the deployment proves its version."""

    url: str = Field(repr=False)
    contains: str = Field(pattern=r"\S")


class EndpointSettings(Section):
    model: str | None = None
    base_url: str | None = Field(None, repr=False)
    api_key: SecretStr | None = None
    headers: dict[str, str] = Field({}, repr=False)
    body: Annotated[dict[str, Any], AS_JSON] = Field({}, repr=False)
    ca_file: str | None = None
    price: Price | None = None
    _from_variables: dict[str, str] = PrivateAttr(default_factory=dict)

    @property
    def from_variables(self) -> dict[str, str]:
        """What these settings took from `{{ env.NAME }}`, by name."""
        return self._from_variables

    def for_calls(self) -> dict[str, Any]:
        """The settings that an Endpoint takes as they are."""
        shared = {each.name for each in fields(Endpoint)} - {"api", "model", "headers"}
        return {name: value for name, value in self if name in shared}


class TargetSettings(EndpointSettings):
    stream: bool = default("target.stream")
    api: Api = default("target.api")
    max_tokens: int = Field(default("target.max_tokens"), ge=1)
    system_prompt: str | None = Field(None, repr=False)
    system_prompt_file: str | None = None
    blocked: tuple[Blocked, ...] = ()
    request: Annotated[dict[str, Any] | list[Any] | None, AS_JSON] = Field(None, repr=False)
    reply: str | None = None
    failed: tuple[Failed, ...] = ()
    tool_calls: str | None = None
    ending: Literal["auto", "off"] = default("target.ending")
    ready: Ready | None = None


class JudgeSettings(EndpointSettings):
    stream: bool = default("judge.stream")
    api: ModelApi | None = None
    max_tokens: int = Field(default("judge.max_tokens"), ge=1)
    rubric: Strings = ()
    exam: str | None = None
    prompt_cache: Literal["auto", "off", "openai", "anthropic"] = default("judge.prompt_cache")


@dataclass(frozen=True, repr=False)
class Secrets:
    keys: tuple[str, ...] = ()
    """Known to be secret. Hidden everywhere, and no part of any hash, so that a new key changes nothing."""
    tokens: tuple[str, ...] = ()
    """They look like keys, or came from a variable. Hidden everywhere, but another value means another deployment."""
    private: tuple[str, ...] = ()
    """All other text that is sent. It may be an ordinary word, so it is hidden in errors but not in replies."""


@dataclass(frozen=True, repr=False)
class Endpoint:
    """Where to send calls and how, with the key that belongs there."""

    role: Role
    api: Api
    model: str
    identity: str
    """A hash of the settings that say which deployment answers, less the keys."""
    shown: str
    """The base URL, without anything that may be secret."""
    max_tokens: int
    urls: dict[str, str] = field(default_factory=dict)
    """Each URL that the settings may mean -> how it is shown. A function has none."""
    headers: dict[str, str] = field(default_factory=dict)
    has_key: bool = False
    key_command: str | None = None
    key_header: tuple[str, str] = ("", "")
    """The header for the command's key, and what stands before the key in it."""
    secrets: Secrets = Secrets()
    certificates: str | None = None
    body: dict[str, Any] = field(default_factory=dict)
    stream: bool = False
    request: object = None
    reply: str | None = None
    blocked: tuple[Blocked, ...] = ()
    failed: tuple[Failed, ...] = ()
    tool_calls: str | None = None
    ending: Literal["auto", "off"] = "auto"
    price: Price | None = None


@dataclass(frozen=True)
class FromCaller:
    """What runs code, and so never comes from a settings file, which a pull request can edit."""

    key_commands: Mapping[Role, str] = field(default_factory=dict, repr=False)
    target: Ask | None = None
