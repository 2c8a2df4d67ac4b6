"""Azure Blob Storage, where a version is a blob's ETag."""

import mmap
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from azure.core import MatchConditions
from azure.core.exceptions import HttpResponseError, ResourceExistsError, ResourceModifiedError, ResourceNotFoundError
from fsspec.asyn import sync

from holdall.storage.objects import SpooledBackend
from holdall.storage.paths import join
from holdall.storage.trails import Seen, Write, remember
from holdall.storage.types import ANY, Snapshot, changed

T = TypeVar("T")

_RANGE_PAST_THE_END = 416


class AzureBackend(SpooledBackend):
    def _get(self, path: str, start: int, end: int | None) -> Snapshot:
        offset = start if start or end else None
        length = end - start if end else None

        async def download(blob: Any) -> Snapshot:
            stream = await blob.download_blob(offset, length)
            return Snapshot(await stream.readall(), self._remember(path, stream.properties).version)

        try:
            return self._with_blob(path, download)
        except HttpResponseError as error:
            if error.status_code == _RANGE_PAST_THE_END:
                return Snapshot(b"", "")
            raise

    def _put(self, path: str, data: bytes | mmap.mmap, write: Write) -> str:
        options = {
            "overwrite": write.expect is not None,
            "metadata": {"is_directory": "false", **write.metadata},  # adlfs tells files from folders by this.
            "max_concurrency": self.fs.max_concurrency,
        }
        if write.expect not in (ANY, None):
            options.update(etag=write.expect, match_condition=MatchConditions.IfNotModified)
        try:
            reply = self._with_blob(path, lambda blob: blob.upload_blob(data, **options))
        except (ResourceExistsError, ResourceModifiedError):
            raise changed(path) from None
        return str(reply["etag"])

    def _look(self, path: str) -> Seen:
        return self._remember(path, self._with_blob(path, lambda blob: blob.get_blob_properties()))

    def _remember(self, path: str, properties: Any) -> Seen:
        return remember(join(self.url, path), properties.etag, properties.metadata or {})

    def _with_blob(self, path: str, use: Callable[[Any], Awaitable[T]]) -> T:
        container, name = self._full(path).split("/", 1)

        async def open_and_use() -> T:
            async with self.fs.service_client.get_blob_client(container, name) as blob:
                return await use(blob)

        try:
            result: T = sync(self.fs.loop, open_and_use)
        except ResourceNotFoundError:
            raise FileNotFoundError(path) from None
        return result
