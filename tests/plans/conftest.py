import re

import pytest

from holdall import Agent
from holdall.testing import ScriptedModel


class Steps(ScriptedModel):
    """Follows a list of replies for each step, and then answers. `given[step]` has that step's requests."""

    def __init__(self, scripts):
        super().__init__(self._reply)
        self.scripts, self.given = scripts, {}

    def _reply(self, request):
        step = re.match("# Step: (.*)", request.messages[0].text)[1]
        self.given.setdefault(step, []).append(request)
        return self.scripts[step].pop(0) if self.scripts.get(step) else f"Answer of {step}."

    def shown(self, step, call=0):
        request = self.given[step][call]
        return "\n".join([*request.system, *(message.text for message in request.messages)])

    def results(self, step):
        return [message.text for message in self.given[step][-1].messages if message.role == "tool"]


@pytest.fixture
def agent(ws):
    return lambda scripts=None, **settings: Agent(Steps(scripts or {}), **{"workspace": ws, **settings})


@pytest.fixture
def put(ws):
    return lambda path, text: ws.storage.write(path, text if isinstance(text, bytes) else text.encode())
