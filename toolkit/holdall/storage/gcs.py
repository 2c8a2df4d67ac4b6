"""Google Cloud Storage, where a version is an object's generation."""

import mmap

from gcsfs.retry import GenerationMismatchError

from holdall.storage.objects import BLOCK, SpooledBackend, byte_range
from holdall.storage.paths import join
from holdall.storage.trails import TRAIL, Seen, Write, remember
from holdall.storage.types import ANY, Snapshot, changed


class GCSBackend(SpooledBackend):
    def _get(self, path: str, start: int, end: int | None) -> Snapshot:
        try:
            headers, data = self.fs.call("GET", self.fs.url(self._full(path)), headers=byte_range(start, end))
        except Exception as error:
            if getattr(error, "code", None) == 416:
                return Snapshot(b"", "")
            raise
        version = headers["X-Goog-Generation"]
        remember(join(self.url, path), version, {TRAIL: headers.get(f"X-Goog-Meta-{TRAIL}", "")})
        return Snapshot(data, version)

    def _put(self, path: str, data: bytes | mmap.mmap, write: Write) -> str:
        full = self._full(path)
        generation = None
        if write.expect != ANY:
            generation = int(write.expect or 0)  # Generation 0 means that the object must not exist.
        try:
            reply = self.fs.pipe_file(
                full, memoryview(data), chunksize=BLOCK, metadata=write.metadata, if_generation_match=generation
            )
        except (FileExistsError, GenerationMismatchError):
            raise changed(path) from None
        if not isinstance(reply, dict):  # After an upload in blocks, gcsfs does not pass the answer on.
            reply = self.fs.info(full)
        return str(reply["generation"])

    def _look(self, path: str) -> Seen:
        self.fs.invalidate_cache()
        details = self.fs.info(self._full(path))
        return remember(join(self.url, path), str(details.get("generation")), details.get("metadata") or {})
