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
from gate.models.wires.base import BROKEN_OFF, Wire
from gate.settings.endpoint import SLOT, Endpoint
from gate.version import __version__

_RENEWALS = 3


class Line(Protocol):
    async def send(self, question: Question, seconds: float) -> Outcome: ...

    async def close(self) -> None: ...


def _wire(endpoint: Endpoint) -> Wire:
    if endpoint.api == "http":
        from gate.models.wires.http_app import App  # Only an app need wait for jmespath to load.

        return App(endpoint.request, endpoint.reply)
    wires: dict[str, Wire] = {"openai": openai_chat, "anthropic": anthropic, "responses": responses}
    return wires[endpoint.api]


class HttpLine:
    def __init__(self, endpoint: Endpoint, body: Body, command: KeyCommand | None) -> None:
        self._endpoint, self._body, self._command = endpoint, body, command
        self._wire, self._transport = _wire(endpoint), Transport(endpoint)
        self._urls = list(endpoint.urls)
        self._headers = {
            "accept": "application/json, text/event-stream" if endpoint.stream else "application/json",
            "accept-encoding": "gzip",
            "content-type": "application/json",
            "user-agent": f"safety-gate/{__version__}",
        } | endpoint.headers
        self._with_session = [name for name, value in self._headers.items() if SLOT.search(value)]
        self._marks_ends = False

    async def send(self, question: Question, seconds: float) -> Outcome:
        """Where a URL may mean several, each is tried until one has answered."""
        failures = []
        for url in self._urls:
            outcome = await self._with_key(url, question, seconds)
            if isinstance(outcome, Completion):
                self._urls = [url]
                return self._if_whole(outcome)
            failures.append(replace(outcome, url=self._endpoint.urls[url]))
            if outcome.status not in (200, 404, 405):
                return failures[-1]
        return failures[0]

    def _if_whole(self, completion: Completion) -> Outcome:
        """An app that has marked the end of one stream must mark every one."""
        self._marks_ends |= completion.streamed and completion.marked_end and not completion.filtered
        return BROKEN_OFF if self._marks_ends and not completion.marked_end and not completion.filtered else completion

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
        session = str(uuid.uuid4())
        content = json.dumps(self._wire.encode(*self._body.shape(question, session)), default=str).encode()
        headers = self._headers | key | {name: SLOT.sub(session, self._headers[name]) for name in self._with_session}
        received = await self._transport.post(url, headers, content, seconds)
        return received if isinstance(received, Failure) else read(self._wire, received, self._endpoint.blocked)

    async def close(self) -> None:
        await self._transport.close()
