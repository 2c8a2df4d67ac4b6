"""Functions as tools, and the built-in ones."""

from holdall.tools.function import Tool, tool

__all__ = ["Tool", "tool"]
