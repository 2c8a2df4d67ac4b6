"""Ranked search over a workspace. The index is a disposable local cache; the files are the truth."""

from holdall.search.finder import Search
from holdall.search.rank import Hit
from holdall.search.sources import KINDS

__all__ = ["KINDS", "Hit", "Search"]
