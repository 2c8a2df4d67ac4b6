"""A chat service for many users, with streamed answers. docs/serving.md explains it.

export HOLDALL_MODEL=openai:gpt-5 HOLDALL_WORKSPACE=s3://bucket/chat CHAT_LOGINS='{"a-long-token": "ann"}'
python app.py
"""

import json
import os
import secrets
from collections.abc import AsyncIterator
from typing import Annotated

import uvicorn
from fastapi import Body, Depends, FastAPI, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from holdall import Agent, HoldallError, Result, RunStopped, errors, events

LOGINS: dict[str, str] = json.loads(os.environ["CHAT_LOGINS"])
MAX_MESSAGE_CHARACTERS = 1_000_000
STATUS_CODES = {errors.InvalidInput: 400, errors.NotFound: 404, errors.Conflict: 409}

app = FastAPI()
agent = Agent(os.environ["HOLDALL_MODEL"], os.environ["HOLDALL_WORKSPACE"], max_steps=50)


def signed_in_user(credentials: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    """Put your application's own login here. The id must come from it, and never from a URL or a request's body."""
    for token, user in LOGINS.items():
        if secrets.compare_digest(token.encode(), credentials.credentials.encode()):
            return user
    raise HTTPException(401, "Unknown token.")


User = Annotated[str, Depends(signed_in_user)]


@app.get("/chats")
def list_chats(user: User, offset: Annotated[int, Query(ge=0)] = 0) -> list[dict[str, str]]:
    page = agent.workspace.user(user).conversations(limit=20, offset=offset)
    return [{"name": chat.name, "title": chat.title, "updated": chat.updated} for chat in page]


@app.get("/chats/{name}")
def read_chat(name: str, user: User) -> list[dict[str, str]]:
    messages = agent.workspace.user(user).session(name).transcript()
    if not messages:
        raise HTTPException(404, "No such chat.")
    said = [message for message in messages if message.role in ("user", "assistant") and message.text]
    return [{"role": message.role, "text": message.text} for message in said]


@app.post("/chats/{name}/messages")
async def send(
    name: str, user: User, text: Annotated[str, Body(embed=True, max_length=MAX_MESSAGE_CHARACTERS)]
) -> StreamingResponse:
    return await respond(agent.astream(text, name, user=user))


@app.post("/chats/{name}/retry")
async def retry(name: str, user: User) -> StreamingResponse:
    await run_in_threadpool(lambda: agent.context(name, user=user).undo_answer())
    return await respond(agent.astream(None, name, user=user))


@app.post("/chats/{name}/cancel")
def cancel(name: str, user: User) -> dict[str, bool]:
    return {"cancelled": agent.cancel(name, user=user)}


@app.exception_handler(HoldallError)
def refuse(_: Request, error: HoldallError) -> JSONResponse:
    for kind, status in STATUS_CODES.items():
        if isinstance(error, kind):
            return JSONResponse({"error": kind.__name__}, status)
    raise error  # The server logs it. Its text may name your bucket or provider, so the client gets only a 500.


async def respond(run: AsyncIterator[events.Event]) -> StreamingResponse:
    """Wait for the first thing to send, so that a run which cannot start still gets its own status code."""
    lines = as_server_sent_events(run)
    first = await anext(lines)

    async def body() -> AsyncIterator[str]:
        yield first
        try:
            async for line in lines:
                yield line
        except HoldallError:
            yield encoded("failed", "The answer broke off. Try again.")
            raise

    return StreamingResponse(body(), media_type="text/event-stream")


async def as_server_sent_events(run: AsyncIterator[events.Event]) -> AsyncIterator[str]:
    try:
        async for event in run:
            match event:
                case events.TextDelta(text):
                    yield encoded("text", text)
                case events.ReasoningDelta(text):
                    yield encoded("reasoning", text)
                case events.ToolCalled(call):
                    yield encoded("tool", call.name)
                case events.Retrying():
                    yield encoded("restart", "Drop the text of this reply so far.")
                case Result(text):
                    yield encoded("done", text)
    except RunStopped as stop:
        yield encoded("stopped", stop.reason)


def encoded(kind: str, text: str) -> str:
    """As JSON, a line break in the text cannot end the event."""
    return f"event: {kind}\ndata: {json.dumps(text)}\n\n"


if __name__ == "__main__":
    uvicorn.run("app:app", host="127.0.0.1", port=int(os.environ.get("PORT", "8000")), workers=2)
