"""Azure Blob Storage, where a version is a blob's ETag."""

import mmap

from azure.core import MatchConditions
from azure.core.exceptions import HttpResponseError, ResourceModifiedError, ResourceNotFoundError
from fsspec.asyn import sync

from holdall.storage.objects import SpooledBackend
from holdall.storage.types import ANY, Snapshot, changed


class AzureBackend(SpooledBackend):
    def _get(self, path: str, start: int, end: int | None) -> Snapshot:
        container, name = self._full(path).split("/", 1)
        offset = start if start or end else None
        length = end - start if end else None

        async def download() -> Snapshot:
            async with self.fs.service_client.get_blob_client(container, name) as blob:
                stream = await blob.download_blob(offset, length)
                return Snapshot(await stream.readall(), stream.properties.etag)

        try:
            snapshot: Snapshot = sync(self.fs.loop, download)
        except ResourceNotFoundError:
            raise FileNotFoundError(path) from None
        except HttpResponseError as error:
            if error.status_code == 416:
                return Snapshot(b"", "")
            raise
        return snapshot

    def _put(self, path: str, data: bytes | mmap.mmap, expect: str | None) -> str:
        condition = {}
        if expect not in (ANY, None):
            condition = {"etag": expect, "match_condition": MatchConditions.IfNotModified}
        try:
            reply = self.fs.pipe_file(self._full(path), data, overwrite=expect is not None, **condition)
        except (FileExistsError, ResourceModifiedError):
            raise changed(path) from None
        return str(reply["etag"])
