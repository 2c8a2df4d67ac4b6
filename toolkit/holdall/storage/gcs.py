"""Google Cloud Storage, where a version is an object's generation."""

import mmap

from gcsfs.retry import GenerationMismatchError

from holdall.storage.backend import ANY, Snapshot, changed
from holdall.storage.objects import BLOCK, ObjectBackend, byte_range


class GCSBackend(ObjectBackend):
    def _get(self, path: str, start: int, end: int | None) -> Snapshot:
        try:
            headers, data = self.fs.call("GET", self.fs.url(self._full(path)), headers=byte_range(start, end))
        except Exception as error:
            if getattr(error, "code", None) == 416:
                return Snapshot(b"", "")
            raise
        return Snapshot(data, headers["X-Goog-Generation"])

    def _put(self, path: str, data: bytes | mmap.mmap, expect: str | None) -> str:
        generation, full = None if expect == ANY else int(expect or 0), self._full(path)
        try:
            reply = self.fs.pipe_file(full, memoryview(data), chunksize=BLOCK, if_generation_match=generation)
        except (FileExistsError, GenerationMismatchError):
            raise changed(path) from None
        # After an upload in blocks, gcsfs keeps the answer to itself.
        return str((reply if isinstance(reply, dict) else self.fs.info(full))["generation"])
