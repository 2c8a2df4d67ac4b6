"""Azure Blob Storage, where a version is a blob's ETag."""

import mmap

from azure.core import MatchConditions
from azure.core.exceptions import HttpResponseError, ResourceModifiedError, ResourceNotFoundError
from fsspec.asyn import sync

from holdall.storage.backend import ANY, Snapshot, changed
from holdall.storage.objects import ObjectBackend


class AzureBackend(ObjectBackend):
    def _get(self, path: str, start: int, end: int | None) -> Snapshot:
        async def download() -> Snapshot:
            async with self.fs.service_client.get_blob_client(*self._full(path).split("/", 1)) as blob:
                stream = await blob.download_blob(start if start or end else None, end and end - start)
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
        swap = {} if expect in (ANY, None) else {"etag": expect, "match_condition": MatchConditions.IfNotModified}
        try:
            return str(self.fs.pipe_file(self._full(path), data, overwrite=expect is not None, **swap)["etag"])
        except (FileExistsError, ResourceModifiedError):
            raise changed(path) from None
