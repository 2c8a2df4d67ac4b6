"""Ranked search over a workspace. The index is a disposable local cache; the files are the truth.

`sources` lists the files, `passages` cuts them up, and `index` keeps SQLite in line with them. For a query, `matching`
scores passages by their words, and `rank` orders them by who said them and what was said around them.
"""

from holdall.search.finder import Search
from holdall.search.hit import Hit
from holdall.search.sources import KINDS

__all__ = ["KINDS", "Hit", "Search"]
