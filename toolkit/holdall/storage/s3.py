"""S3 and its imitations. The requests are made here, because s3fs's file methods would add more, and a cache."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import md5
from typing import Any
from weakref import WeakSet

from botocore.exceptions import ClientError

from holdall.storage.backend import is_listed
from holdall.storage.objects import ObjectBackend, byte_range, whole_or_blocks
from holdall.storage.paths import join
from holdall.storage.s3_client import Reply, call, error_code, http_status, was_resent
from holdall.storage.trails import (
    SUPERSEDED,
    Seen,
    Write,
    forget_file,
    forget_folder,
    last_seen,
    remember,
    was_replaced,
)
from holdall.storage.types import ANY, Data, Info, Snapshot, changed

_EXECUTABLE = "holdall-executable"
_REFUSALS = 6
"""How often a server may refuse a condition that holds, before that is reported."""

_want_bare_etags: WeakSet[Any] = WeakSet()
"""The filesystems whose servers refuse an ETag in quotes, as DigitalOcean Spaces and Ceph do."""


class S3Backend(ObjectBackend):
    def stat(self, path: str) -> Info | None:
        with self._asking(path):
            head = self._head(path) if self._key(path) else None
            if head:
                info = _file(path, head["ContentLength"], head)
                return info._replace(executable=_EXECUTABLE in self._remember(path, head).metadata)
            page = self._call("list_objects_v2", Prefix=self._prefix(path), MaxKeys=1)
        if page.get("Contents"):
            return Info(path, is_dir=True)
        return None

    def list(self, path: str) -> Iterable[Info]:
        return [info for info in self._keys(path, Delimiter="/") if is_listed(info.path)]

    def write(self, path: str, data: Data, expect: str | None = ANY) -> str:
        return self._write(path, data, self._begin(path, expect))

    def write_executable(self, path: str, data: Data, expect: str | None = ANY) -> str:
        write = self._begin(path, expect)
        write.metadata[_EXECUTABLE] = "true"
        return self._write(path, data, write)

    def delete_file(self, path: str) -> None:
        forget_file(join(self.url, path))
        with suppress(FileNotFoundError), self._asking(path):
            self._call("delete_object", Key=self._key(path))

    def _keys(self, path: str, **query: str) -> Iterator[Info]:
        query["Prefix"] = self._prefix(path)
        start = len(self._prefix(""))
        while True:
            with self._asking(path):
                page = self._call("list_objects_v2", **query)
            for item in page.get("CommonPrefixes", ()):
                yield Info(item["Prefix"][start:-1], is_dir=True)
            for item in page.get("Contents", ()):
                yield _file(item["Key"][start:], item["Size"], item)
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def _get(self, path: str, start: int, end: int | None) -> Snapshot:
        try:
            reply = self._call("get_object", Key=self._key(path), **byte_range(start, end))
        except ClientError as error:
            if error_code(error) == "InvalidRange":
                return Snapshot(b"", "")
            raise
        return Snapshot(reply["Body"], self._remember(path, reply).version)

    def _forget_versions(self, path: str) -> None:
        forget_folder(join(self.url, path))

    def _begin(self, path: str, expect: str | None) -> Write:
        url = join(self.url, path)
        if expect not in (ANY, None) and not last_seen(url, expect):
            with self._asking(path):
                if self._look(path) is None:  # MinIO lets a condition pass if the object has been deleted.
                    raise changed(path)
        write = Write(url, expect)
        replaced = last_seen(url, expect)
        if replaced and _EXECUTABLE in replaced.metadata:  # As on a disk, a script that is edited can still be run.
            write.metadata[_EXECUTABLE] = "true"
        return write

    def _write(self, path: str, data: Data, write: Write) -> str:
        content = whole_or_blocks(data)
        if isinstance(content, bytes):
            with self._asking(path):
                version = self._commit("put_object", path, write, Body=content, Metadata=write.metadata)
        else:
            version = self._upload_in_parts(path, content, write)
        remember(join(self.url, path), version, write.metadata)
        return version

    def _upload_in_parts(self, path: str, blocks: Iterator[bytes], write: Write) -> str:
        key = self._key(path)
        with self._asking(path):
            upload = self._call("create_multipart_upload", Key=key, Metadata=write.metadata)["UploadId"]
        try:
            parts = []
            for number, block in enumerate(blocks, 1):
                with self._asking(path):
                    reply = self._call("upload_part", Key=key, UploadId=upload, PartNumber=number, Body=block)
                parts.append({"PartNumber": number, "ETag": reply["ETag"]})
            self._check(path, write.expect)  # Some servers check conditions on single uploads only.
            with self._asking(path):
                whole = {"Parts": parts}
                return self._commit("complete_multipart_upload", path, write, UploadId=upload, MultipartUpload=whole)
        except BaseException:
            with suppress(Exception):
                self._call("abort_multipart_upload", Key=key, UploadId=upload)
            raise

    def _commit(self, operation: str, path: str, write: Write, **request: Any) -> str:
        """Make a write land once, and return its version. Raise `Conflict` only if another writer came first."""

        def recover() -> Reply | None:
            write.in_doubt = True
            version = write.landed_as(self._look(path))
            return {"ETag": version} if version else None

        bare = self.fs in _want_bare_etags
        for _ in range(_REFUSALS):
            try:
                reply = self._call(operation, recover, Key=self._key(path), **request, **_condition(write, bare))
            except (ClientError, FileNotFoundError) as error:
                refusal = error.__cause__ if isinstance(error, FileNotFoundError) else error
                if not isinstance(refusal, ClientError) or not _is_about_the_condition(refusal):
                    raise
                write.in_doubt = write.in_doubt or was_resent(refusal)
                version = self._explain_refusal(path, write, refusal, request.get("Body"))
                if version:
                    return version
                bare = not bare
                continue
            if bare and write.expect not in (ANY, None):
                _want_bare_etags.add(self.fs)
            return _version(reply)
        raise OSError(f"The server refuses a conditional write, though the file has not changed: {refusal}")

    def _explain_refusal(self, path: str, write: Write, refusal: ClientError, body: bytes | None) -> str | None:
        """The write's version if it did land after all. None if the file has not changed, and it can be sent again."""
        now = self._look(path)
        version = write.landed_as(now)
        if version:
            return version
        current = now.version if now else None
        if error_code(refusal) == "NoSuchUpload":
            if write.in_doubt and current != write.expect:  # Only completing an upload makes it vanish so soon.
                return SUPERSEDED
            raise OSError(str(refusal))
        if write.expect in (ANY, current):
            return None
        if not write.in_doubt or now is None or body is None or was_replaced(write.expect, now):
            raise changed(path)
        # The trail does not reach back far enough. What follows a write mostly adds to it, so the content may tell.
        own_version = f'"{md5(body, usedforsecurity=False).hexdigest()}"'
        if was_replaced(own_version, now) or (body and self.read(path, 0, len(body)) == body):
            return SUPERSEDED
        raise OSError("The answer to a write was lost, and the file has changed since. The write may have landed.")

    def _head(self, path: str) -> Reply | None:
        try:
            return self._call("head_object", Key=self._key(path))
        except FileNotFoundError:
            return None

    def _look(self, path: str) -> Seen | None:
        head = self._head(path)
        return self._remember(path, head) if head else None

    def _remember(self, path: str, reply: Reply) -> Seen:
        return remember(join(self.url, path), _version(reply), reply.get("Metadata", {}))

    def _call(self, operation: str, recover: Callable[[], Reply | None] | None = None, /, **request: Any) -> Reply:
        bucket = self.root.partition("/")[0]
        try:
            return call(self.fs, operation, {"Bucket": bucket, **request}, recover)
        except ClientError as error:
            # A mistyped bucket must not look like an empty workspace.
            if http_status(error) == 404 and error_code(error) != "NoSuchBucket":
                raise FileNotFoundError(request.get("Key")) from error
            raise

    def _key(self, path: str) -> str:
        return join(self.root.partition("/")[2], path)

    def _prefix(self, path: str) -> str:
        key = self._key(path)
        return f"{key}/" if key else ""


def _condition(write: Write, bare: bool) -> dict[str, str]:
    if write.expect == ANY:
        return {}
    if write.expect is None:
        return {"IfNoneMatch": "*"}
    return {"IfMatch": write.expect.strip('"') if bare else write.expect}


def _is_about_the_condition(refusal: ClientError) -> bool:
    """404 is for a file or an upload that is gone, and 409 for two conditional writes at the same moment."""
    if error_code(refusal) == "NoSuchBucket":
        return False
    return http_status(refusal) in (404, 409, 412) or error_code(refusal) in ("PreconditionFailed", "InvalidArgument")


def _file(path: str, size: int, reply: Reply) -> Info:
    return Info(path, size, False, _version(reply), reply["LastModified"].timestamp())


def _version(reply: Reply) -> str:
    """The ETag in quotes. Some servers leave them out of listings, and a compressing proxy puts W/ in front."""
    etag = reply["ETag"].removeprefix("W/").strip('"')
    return f'"{etag}"'
