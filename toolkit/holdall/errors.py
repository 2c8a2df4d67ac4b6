"""Every error that Holdall raises on purpose. Each message says what happened and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class HoldallError(Exception):
    """The base of all of Holdall's errors."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without calling `__init__`, whose parameters differ from one subclass to the next."""
        return _rebuild, (type(self), self.args), vars(self)


def _rebuild(kind: type[HoldallError], args: tuple[Any, ...]) -> HoldallError:
    error = kind.__new__(kind)
    error.args = args
    return error


class InvalidInput(HoldallError, ValueError):
    """A setting, message or file that cannot be used as it is."""


class MissingExtra(HoldallError, ImportError):
    """An optional package is not installed."""


class StorageError(HoldallError):
    """The backend failed."""


class NotFound(StorageError, FileNotFoundError):
    """No such file or conversation."""


class Forbidden(StorageError, PermissionError):
    """The path is outside the workspace, hidden or read-only."""


class Conflict(StorageError):
    """Someone else wrote first."""


class HistoryError(HoldallError):
    """A stored conversation cannot be opened."""


class ToolError(HoldallError):
    """Raise this in a tool to give the model exactly this message."""


class Pause(HoldallError):
    """Raise this in middleware, or in a tool before it acts, to leave the call until `Agent.resume`."""

    calls: tuple[Any, ...] = ()
    """The calls that wait, where they are a subagent's and not the one that was paused."""


class ContextTooLarge(HoldallError):
    """No request can fit the window, even with everything movable moved out."""


class ModelError(HoldallError):
    """A model call failed."""


class Overflow(ModelError):
    """The provider found the request too large. `limit` and `size` are in tokens, where it names them."""

    def __init__(self, message: str, limit: int | None = None, size: int | None = None, *, media: bool = False) -> None:
        super().__init__(message)
        self.limit = limit
        self.size = size
        self.media = media  # The request had too many bytes, rather than too many tokens.


class Unavailable(ModelError):
    """Throttling, an outage or a dropped connection: the same request may work later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class InvalidRequest(ModelError):
    """The provider refused the request, and would refuse it again."""


class MediaRefused(InvalidRequest):
    """The provider refused an image or a PDF in the request."""


class BadReply(ModelError):
    """The provider rejected what its own model wrote. The message is shown to the model, which tries again."""


class AuthError(ModelError):
    """The key is missing, wrong or not allowed to use this model."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the import of an optional package, so that its absence names the install command."""
    try:
        yield
    except ImportError as error:
        raise MissingExtra(
            f"{error}. Install Holdall's '{extra}' extra: in its checkout, run pip install '.[{extra}]'"
        ) from error
