"""Conversations as Markdown files: the only record."""

from holdall.history.records import Note, Place, Record
from holdall.history.session import Session

__all__ = ["Note", "Place", "Record", "Session"]
