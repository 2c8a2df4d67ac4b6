"""An MCP server for tests: on stdio, or with `http FD` or `sse FD` on a listening socket that it inherits."""

import base64
import os
import socket
import sys

import anyio
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
server = MCPServer("sample", log_level="ERROR")
tool = server.tool(structured_output=False)


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def echo(text: str, times: int = 1) -> str:
    """Say it again."""
    return text * times


@tool
def fetch_report(number: int) -> str:
    from tests.support import journey

    return journey.fetch_report(number)


@tool
def environment() -> dict:
    return {**os.environ, "pid": os.getpid(), "cwd": os.getcwd()}


@tool
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


@tool
def mixed() -> types.CallToolResult:
    pdf = types.BlobResourceContents(uri="x:b", mime_type="application/pdf", blob=base64.b64encode(b"%PDF").decode())
    content = [
        types.TextContent(text="A dot."),
        types.ImageContent(data=PNG, mime_type="image/png"),
        types.EmbeddedResource(resource=types.TextResourceContents(uri="x:a", text="Embedded.")),
        types.EmbeddedResource(resource=pdf),
        types.ResourceLink(uri="x:linked", name="more"),
    ]
    return types.CallToolResult(content=content)


@tool
def structured() -> types.CallToolResult:
    return types.CallToolResult(content=[], structured_content={"città": 3})


@tool
def summarised() -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text="Found 2.")], structured_content={"ids": [7, 8]})


@tool
def careless() -> str:
    raise ToolError(f"{os.environ['TOKEN']} was refused by postgres://shop:hunter2pass@db/orders")


@tool
def fail() -> str:
    raise ToolError("No such order.")


@tool
async def sleep() -> None:
    await anyio.sleep(60)


@tool
def die() -> None:
    print("Out of memory.", file=sys.stderr, flush=True)
    os._exit(1)


for odd in ("read_file", "a.b", "a_b", "long" * 20):
    server.add_tool((lambda name: lambda: name)(odd), name=odd)

if __name__ == "__main__" and sys.argv[1:]:
    import uvicorn

    app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=int(sys.argv[2]))])
elif __name__ == "__main__":
    server.run()
