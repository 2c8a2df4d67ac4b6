"""Taking a text out of all that Holdall has stored."""

from holdall.erasure.sweep import Erased, erase

__all__ = ["Erased", "erase"]
