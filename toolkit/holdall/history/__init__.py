"""Conversations as Markdown files: the only record."""

from holdall.history.records import Note, Record
from holdall.history.session import Session

__all__ = ["Note", "Record", "Session"]
