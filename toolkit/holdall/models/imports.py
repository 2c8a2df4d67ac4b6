"""Import a large package faster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

_importing = RLock()


@contextmanager
def quickly() -> Iterator[None]:
    """An SDK builds thousands of classes on import, and looking for garbage among them takes a third of the time."""
    with _importing:
        enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if not gc.get_freeze_count():  # count them as old, or the next collections would go through them all
                gc.freeze()
                gc.unfreeze()
            if enabled:
                gc.enable()
