"""One try at one question over HTTP: the right URL, a valid key, and the API's own words."""

import json
import uuid
from dataclasses import replace
from typing import Protocol

from gate.models.body import Body
from gate.models.keys import KeyCommand
from gate.models.outcomes import Completion, Failure, Outcome, Question
from gate.models.reading import read
from gate.models.transport import Transport
from gate.models.wires import anthropic, openai_chat, responses
from gate.models.wires.base import Wire
from gate.settings.endpoint import SLOT, Endpoint

_RENEWALS = 3


class Channel(Protocol):
    async def send(self, question: Question, seconds: float) -> Outcome: ...

    async def close(self) -> None: ...


def _wire(endpoint: Endpoint) -> Wire:
    if endpoint.api == "http":
        from gate.models.wires.app import App  # Only an app need wait for jmespath to load.

        return App(endpoint.request, endpoint.reply, endpoint.tool_calls)
    wires: dict[str, Wire] = {"openai": openai_chat, "anthropic": anthropic, "responses": responses}
    return wires[endpoint.api]


class HttpChannel:
    def __init__(self, endpoint: Endpoint, body: Body, command: KeyCommand | None) -> None:
        self._endpoint, self._body, self._command = endpoint, body, command
        self._wire, self._transport = _wire(endpoint), Transport(endpoint)
        self._urls = list(endpoint.urls)
        self._headers = {
            "accept": "application/json, text/event-stream" if endpoint.stream else "application/json",
            "content-type": "application/json",
        } | endpoint.headers

    async def send(self, question: Question, seconds: float) -> Outcome:
        """Where a URL may mean several, each is tried until one has answered."""
        failures = []
        for url in self._urls:
            outcome = await self._with_key(url, question, seconds)
            if isinstance(outcome, Completion):
                self._urls = [url]
                return outcome
            failures.append(replace(outcome, url=self._endpoint.urls[url]))
            if outcome.status not in (200, 404, 405):
                return failures[-1]
        return failures[0]

    async def _with_key(self, url: str, question: Question, seconds: float) -> Outcome:
        if self._command is None:
            return await self._post(url, question, seconds, {})
        name, prefix = self._endpoint.key_header
        key = await self._command.key()
        for left in range(_RENEWALS, -1, -1):
            outcome = await self._post(url, question, seconds, {name: prefix + key})
            refused = key
            if isinstance(outcome, Completion) or outcome.kind != "key" or not left:
                break
            if (key := await self._command.key(refused)) == refused:
                break
        return outcome

    async def _post(self, url: str, question: Question, seconds: float, key: dict[str, str]) -> Outcome:
        # A retry gets a new session too: the app may remember the try that failed.
        session = question.session or str(uuid.uuid4())
        content = json.dumps(self._wire.encode(*self._body.shape(question, session)), default=str).encode()
        headers = {name: SLOT.sub(session, value) for name, value in self._headers.items()} | key
        received = await self._transport.request("POST", url, headers, content, seconds)
        if isinstance(received, Failure):
            return received
        endpoint = self._endpoint
        return read(self._wire, received, endpoint.blocked, endpoint.failed, question.ending, endpoint.role == "target")

    async def close(self) -> None:
        await self._transport.aclose()
