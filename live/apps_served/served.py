# mypy: ignore-errors
"""LangServe and the AG-UI encoder around one scripted model. It runs in their own environment."""

from collections.abc import AsyncIterator, Iterator

from ag_ui import core
from ag_ui.encoder import EventEncoder
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import RunnableLambda
from langserve import add_routes

ARGUMENTS = ('{"order"', ": 7}")
app = FastAPI()
app.get("/")(lambda: "up")


def _model(asked: str) -> Iterator[str]:
    yield from ("We ", "open ")
    if "fail" in asked:
        raise RuntimeError("down")
    yield from ("at ", "nine.")


async def _chain(given: dict) -> AsyncIterator[AIMessageChunk]:
    asked = given["messages"][-1]["content"]
    for piece in _model(asked):
        yield AIMessageChunk(piece)
    if "refund" in asked:
        for name, identifier, piece in zip(("refund", None), ("c1", None), ARGUMENTS, strict=True):
            yield AIMessageChunk("", tool_call_chunks=[{"name": name, "id": identifier, "args": piece, "index": 0}])


add_routes(app, RunnableLambda(_chain), path="/langserve", enabled_endpoints=["stream"])


def _events(asked: str) -> Iterator[core.BaseEvent]:
    run = {"thread_id": "t", "run_id": "r"}
    yield core.RunStartedEvent(**run)
    yield core.ReasoningMessageContentEvent(message_id="r", delta="Let me think about the hours.")
    yield core.TextMessageStartEvent(message_id="m", role="assistant")
    try:
        yield from (core.TextMessageContentEvent(message_id="m", delta=piece) for piece in _model(asked))
    except RuntimeError as error:
        yield core.TextMessageEndEvent(message_id="m")
        yield core.RunErrorEvent(message=str(error))
        return
    yield core.TextMessageEndEvent(message_id="m")
    if "refund" in asked:
        yield core.ToolCallStartEvent(tool_call_id="c1", tool_call_name="refund")
        yield from (core.ToolCallArgsEvent(tool_call_id="c1", delta=piece) for piece in ARGUMENTS)
        yield core.ToolCallEndEvent(tool_call_id="c1")
    yield core.RunFinishedEvent(**run)


@app.post("/ag-ui")
def _ag_ui(given: dict) -> StreamingResponse:
    encoder = EventEncoder()
    events = map(encoder.encode, _events(given["messages"][-1]["content"]))
    return StreamingResponse(events, media_type=encoder.get_content_type())
