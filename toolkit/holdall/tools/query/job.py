"""What the query's process is asked to do, and the limits on it."""

from typing import NamedTuple

MAX_SECONDS = 55.0
MAX_MEMORY = 2_000_000_000
MAX_SQL = 100_000


class Job(NamedTuple):
    source: str
    """The file on this machine's disk."""
    path: str
    """Its path in the workspace."""
    sql: str
    budget: int
    """The most tokens in the answer."""
    seconds: float
    """When the process must end itself, should nothing be left to end it."""
