"""S3 and its imitations. s3fs brings credentials and retries; its file methods would add requests and a cache."""

import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from fsspec.asyn import sync

from holdall.storage.backend import ANY, Info, Snapshot, changed, is_plain
from holdall.storage.objects import ObjectBackend, byte_range
from holdall.storage.paths import join

_WRITE = "holdall-write"
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class S3Backend(ObjectBackend):
    def stat(self, path: str) -> Info | None:
        with self._asking(path):
            with suppress(FileNotFoundError):
                if self._key(path):
                    head = self._call("head_object", Key=self._key(path))
                    return Info(path, head["ContentLength"], False, head["ETag"], head["LastModified"].timestamp())
            page = self._call("list_objects_v2", Prefix=self._prefix(path), MaxKeys=1)
        return Info(path, is_dir=True) if page.get("Contents") else None

    def list(self, path: str) -> Iterable[Info]:
        return [info for info in self._keys(path, Delimiter="/") if is_plain(info.path)]

    def _keys(self, path: str, **query: str) -> Iterator[Info]:
        query, start = {"Prefix": self._prefix(path), **query}, len(self._prefix(""))
        while True:
            with self._asking(path):
                page = self._call("list_objects_v2", **query)
            for item in page.get("CommonPrefixes", ()):
                yield Info(item["Prefix"][start:-1], is_dir=True)
            for item in page.get("Contents", ()):
                yield Info(item["Key"][start:], item["Size"], False, item["ETag"], item["LastModified"].timestamp())
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def _get(self, path: str, start: int, end: int | None, retries: int = 2) -> Snapshot:
        async def drain(body: Any) -> bytes:
            try:
                return bytes(await body.read())
            finally:
                body.close()

        try:
            reply = self._call("get_object", Key=self._key(path), **byte_range(start, end))
        except OSError as error:
            if _code(error) == "InvalidRange":
                return Snapshot(b"", "")
            raise
        try:
            return Snapshot(sync(self.fs.loop, drain, reply["Body"]), reply["ETag"])
        except Exception:  # the connection broke within the body, where botocore no longer retries
            if not retries:
                raise
            return self._get(path, start, end, retries - 1)

    def _put(self, path: str, data: bytes | mmap.mmap, expect: str | None) -> str:
        mark = {_WRITE: os.urandom(8).hex()}
        return self._commit("put_object", path, expect, mark, Body=data, Metadata=mark)

    def _upload(self, path: str, blocks: Iterator[bytes], expect: str | None) -> str:
        key, mark, parts = self._key(path), {_WRITE: os.urandom(8).hex()}, []
        with self._asking(path):
            upload = {"UploadId": self._call("create_multipart_upload", Key=key, Metadata=mark)["UploadId"]}
        try:
            for number, block in enumerate(filter(None, blocks), 1):
                with self._asking(path):
                    reply = self._call("upload_part", Key=key, PartNumber=number, Body=block, **upload)
                parts.append({"PartNumber": number, "ETag": reply["ETag"]})
            self._check(path, expect)  # some servers check conditions on single uploads only
            with self._asking(path):
                whole = {"MultipartUpload": {"Parts": parts}, **upload}
                return self._commit("complete_multipart_upload", path, expect, mark, **whole)
        except BaseException:
            with suppress(Exception):
                self._call("abort_multipart_upload", Key=key, **upload)
            raise

    def _commit(self, method: str, path: str, expect: str | None, mark: dict[str, str], **request: Any) -> str:
        condition = {} if expect == ANY else {"IfMatch": expect} if expect else {"IfNoneMatch": "*"}
        try:
            return str(self._call(method, Key=self._key(path), **request, **condition)["ETag"])
        except OSError as error:
            if _code(error) not in _LOST_RACE:
                raise
        # When an answer is lost, the request is sent again, and loses the race against itself.
        with suppress(FileNotFoundError):
            head = self._call("head_object", Key=self._key(path))
            if mark[_WRITE] in head.get("Metadata", {}).values():
                return str(head["ETag"])
        raise changed(path)

    def _remove(self, path: str) -> None:
        self._call("delete_object", Key=self._key(path))

    def _call(self, method: str, **request: Any) -> Any:
        try:
            return self.fs.call_s3(method, Bucket=self.root.partition("/")[0], **request)
        except FileNotFoundError as error:
            if _code(error) == "NoSuchBucket":  # a mistyped bucket must not look like an empty workspace
                raise OSError(str(error)) from None
            raise

    def _key(self, path: str) -> str:
        return join(self.root.partition("/")[2], path)

    def _prefix(self, path: str) -> str:
        return (key := self._key(path)) and f"{key}/"


def _code(error: OSError) -> str:
    return str((getattr(error.__cause__, "response", None) or {}).get("Error", {}).get("Code"))
