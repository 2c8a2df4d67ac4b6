"""`holdall mcp` in a process of its own."""

import os
import sys
from contextlib import contextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters


class Connection:
    """The official client, for synchronous tests."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def __getattr__(self, name):
        return lambda *args: self.portal.call(partial(getattr(self.client, name), *args))

    def use(self, name, **arguments):
        result = self.call_tool(name, arguments)
        return "FAILED " * result.is_error + result.content[0].text


@contextmanager
def connected(location, *flags, program="from holdall.cli import main; main()", **options):
    command = ["-c", program, "mcp", "-w", str(location), *flags]
    process = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(process, **options)) as client:
        yield Connection(portal, client)
