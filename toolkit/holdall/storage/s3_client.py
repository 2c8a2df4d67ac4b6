"""Requests to S3: shared clients, time limits and retries. s3fs finds the credentials and makes the client."""

import asyncio
import os
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import partial
from random import random
from typing import Any

from aiobotocore.httpsession import AIOHTTPSession
from aiohttp import ClientError as TransportError
from botocore import exceptions
from botocore.parsers import ResponseParserError
from fsspec.asyn import reset_lock, sync
from fsspec.config import conf as fsspec_settings
from s3fs import S3FileSystem

from holdall.storage.credentials import storage_environment
from holdall.storage.forks import ProcessLocks, after_fork

ATTEMPTS = 7
"""For a request that gets no answer, unless AWS_MAX_ATTEMPTS says otherwise."""
OUTAGE_PATIENCE_SECONDS = 20.0
"""No attempt starts later than this after the first. One that stalls ends after s3fs's 15 seconds of silence."""
THROTTLE_PATIENCE_SECONDS = 120.0
THROTTLE_PAUSE_SECONDS = 1.0
"""R2 takes one write a second to a key."""
SLOWEST_UPLOAD = 50_000
"""In bytes a second."""
_FIRST_PAUSE_SECONDS = 0.1
_CONNECTIONS = 64
_SHARED_CLIENTS = 32

_THROTTLED = ("SlowDown", "TooManyRequests", "Throttling", "ThrottlingException", "RequestLimitExceeded")
_PASSING = ("RequestTimeout", "XAmzContentSHA256Mismatch", "IncompleteBody", "InternalError")
_UNANSWERED = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    ResponseParserError,
    TransportError,
    TimeoutError,
)

Reply = dict[str, Any]

_opening = ProcessLocks()
_shared: "OrderedDict[Hashable, SharedS3]" = OrderedDict()
after_fork(reset_lock)


class SharedS3(S3FileSystem):  # type: ignore[misc]
    """One serves all workspaces with the same credentials, because each costs 13 MB and a quarter of a second."""

    cachable = False
    given_options: Mapping[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return shared_filesystem, (self.given_options,)

    @property
    def close_session(self) -> Callable[[asyncio.AbstractEventLoop, Any], None]:
        """s3fs's own would close a dropped client on whichever loop is running, and in a forked child too."""
        return partial(_close_client, os.getpid())


class _SendsOnce(AIOHTTPSession):  # type: ignore[misc]
    """aiohttp would send a PUT again after a broken connection, and not say so. It has no public setting for that."""

    async def _get_session(self, proxy_url: str | None) -> Any:
        session = await super()._get_session(proxy_url)
        session._retry_connection = False
        return session


def _close_client(process: int, loop: asyncio.AbstractEventLoop, client: Any) -> None:
    if process != os.getpid() or not loop.is_running():
        return
    closing = asyncio.run_coroutine_threadsafe(client.__aexit__(None, None, None), loop)
    with suppress(Exception):
        closing.result(timeout=0.1)  # At exit, the loop's thread would stop before it has closed the sockets.


def shared_filesystem(options: Mapping[str, Any]) -> SharedS3:
    key = (os.getpid(), _frozen(options), _frozen(storage_environment()), _frozen(fsspec_settings), _file_versions())
    with _opening.locked():
        if key not in _shared:
            _shared[key] = SharedS3(**_with_defaults(options))
            _shared[key].given_options = dict(options)
        _shared.move_to_end(key)
        if len(_shared) > _SHARED_CLIENTS:
            _shared.popitem(last=False)
        return _shared[key]


def _with_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    settings = {"use_listings_cache": False, **fsspec_settings.get("s3", {}), **options}
    defaults: dict[str, Any] = {
        "max_pool_connections": _CONNECTIONS,
        "retries": {"total_max_attempts": 1},  # `call` retries, and so knows when a write may have landed.
        "http_session_cls": _SendsOnce,
    }
    settings["config_kwargs"] = {**defaults, **(settings.get("config_kwargs") or {})}
    return settings


def _frozen(value: object) -> Hashable:
    """Settings as a key. An object, such as a session, equals only itself."""
    if isinstance(value, Mapping):
        return frozenset((name, _frozen(inner)) for name, inner in value.items())
    if isinstance(value, list | tuple):
        return tuple(_frozen(inner) for inner in value)
    if isinstance(value, Hashable):
        return value
    return id(value)


def _file_versions() -> Hashable:
    """A workspace that is opened after the keys in ~/.aws were changed gets the new ones."""
    files = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}
    versions = []
    for variable, default in files.items():
        path = os.path.expanduser(os.environ.get(variable, default))
        if os.path.isfile(path):
            versions.append((path, os.stat(path).st_mtime_ns))
    return tuple(versions)


def call(fs: S3FileSystem, operation: str, request: Reply, recover: Callable[[], Reply | None] | None = None) -> Reply:
    """Send a request until it is answered. A refusal raises botocore's `ClientError`.

    `recover` is called after an attempt that may have had its effect. It can return the reply that was lost.
    """
    started = time.monotonic()
    failures = 0
    while True:
        try:
            reply: Reply = sync(fs.loop, _send, fs, operation, request)
            return reply
        except Exception as error:
            waited = time.monotonic() - started
            if _is_throttled(error) and waited < THROTTLE_PATIENCE_SECONDS:
                time.sleep(THROTTLE_PAUSE_SECONDS * (1 + random() / 4))
                continue
            if not _is_unanswered(error):
                raise
            failures += 1
            if failures >= int(os.environ.get("AWS_MAX_ATTEMPTS") or ATTEMPTS) or waited > OUTAGE_PATIENCE_SECONDS:
                raise
        time.sleep(_FIRST_PAUSE_SECONDS * 2 ** (failures - 1))
        recovered = recover() if recover else None
        if recovered:
            return recovered


async def _send(fs: S3FileSystem, operation: str, request: Reply) -> Reply:
    await fs.set_session()
    client = await fs.get_s3(request["Bucket"])
    shape = client.meta.service_model.operation_model(client.meta.method_to_api_mapping[operation]).input_shape
    for_all_requests = {**fs.s3_additional_kwargs, **fs.req_kw}
    arguments = {name: value for name, value in for_all_requests.items() if name in shape.members}
    # The client's own limit only starts once the body is sent, which a stalled server never lets happen.
    limit = None
    if "Body" in request and client.meta.config.read_timeout:
        limit = client.meta.config.read_timeout + len(request["Body"]) / SLOWEST_UPLOAD
    async with asyncio.timeout(limit):
        reply: Reply = await getattr(client, operation)(**{**arguments, **request})
    if "Body" in reply:
        body = reply["Body"]
        try:
            reply["Body"] = bytes(await body.read())
        finally:
            body.close()
    return reply


def error_code(error: Exception) -> str:
    return str(_response(error).get("Error", {}).get("Code"))


def http_status(error: Exception) -> int:
    return int(_response(error).get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def was_resent(error: Exception) -> bool:
    """Whether botocore itself sent the request more than once, as it does on a filesystem that the user made."""
    return bool(_response(error).get("ResponseMetadata", {}).get("RetryAttempts"))


def _response(error: Exception) -> Reply:
    if isinstance(error, exceptions.ClientError):
        return dict(error.response)
    return {}


def _is_throttled(error: Exception) -> bool:
    return http_status(error) == 429 or error_code(error) in _THROTTLED


def _is_unanswered(error: Exception) -> bool:
    if isinstance(error, exceptions.SSLError):  # A bad certificate does not get better.
        return False
    return isinstance(error, _UNANSWERED) or http_status(error) in (500, 502, 503, 504) or error_code(error) in _PASSING
