"""The agent loop, and what is built on it."""

from holdall.runtime.agent import Agent
from holdall.runtime.middleware import Approval, Middleware
from holdall.runtime.result import Paused, Result, RunStopped
from holdall.runtime.run import Run, current_run
from holdall.runtime.settings import Subagent

__all__ = ["Agent", "Approval", "Middleware", "Paused", "Result", "Run", "RunStopped", "Subagent", "current_run"]
