import os
import subprocess
import sys

from holdall.testing import call
from tests.support.provider import Provider

FRAMEWORKS = {"mcp", "opentelemetry", "anthropic", "pydantic_ai", "agents", "deepagents", "langchain", "langchain_core"}
RUN = """
import sys, holdall
holdall.Agent("openai:m", ".", window=50_000).run("Look around")
print(*{name.partition(".")[0] for name in sys.modules})
"""


def test_an_ordinary_run_loads_no_framework(tmp_path):
    with Provider([call("ls"), "Done."]) as provider:
        loaded = subprocess.check_output([sys.executable, "-c", RUN], cwd=tmp_path, env=os.environ | provider.env)
    assert len(provider.requests) == 2 and b"holdall" in loaded
    assert not FRAMEWORKS.intersection(loaded.decode().split())
