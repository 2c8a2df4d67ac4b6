"""The file tools, called as a model calls them."""

import inspect
import json
import re

from holdall import tokens
from holdall.messages import Media
from holdall.tools.files import file_tools

FOOTER = re.compile(r"\n\[[^\n]* offset=(\d+)\]\Z")


class Model:
    """Calls the tools through JSON, as a model does, and holds each result to the budget."""

    def __init__(self, ws, budget=1000):
        self.tools, self.budget = {t.name: t for t in file_tools(ws, "s", lambda: budget)}, budget

    def __getattr__(self, name):
        tool = self.tools[name]

        def call(*given, **named):
            arguments = dict(zip(inspect.signature(tool.function).parameters, given, strict=False)) | named
            result = tool.function(**tool.arguments(json.dumps(arguments)))
            assert isinstance(result, Media) or tokens.count(result.encode().decode()) <= self.budget
            return result

        return call

    def pages(self, path, **options):
        offset = 0
        while footer := FOOTER.search(page := self.read_file(path, offset, **options)):
            assert int(footer[1]) > offset
            offset = int(footer[1])
            yield page[: footer.start()]
        yield page
