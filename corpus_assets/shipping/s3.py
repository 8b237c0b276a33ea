"""`s3://`, through s3fs. The parts of large files are sent here, since s3fs cannot resume an upload."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from corpus_assets.errors import CorpusError
from corpus_assets.shipping.place import Place
from corpus_assets.sources.clients.objects import content_of
from corpus_assets.sources.clients.s3 import ask
from corpus_assets.sources.files import SourceFile

PART_BYTES = 16 << 20
# S3's own limit.
MOST_PARTS = 10_000


class S3Bucket(Place):
    def upload(self, path: Path, name: str, hash: str) -> None:
        if len(parts := _parts(size := path.stat().st_size)) == 1:
            self.call(lambda: ask(lambda files: files.put_file(str(path), f"{self.url}/{name}")))
            self.reach(name, size)
            return

        def send(part: range, earlier: str | None, which: dict[str, Any]) -> str:
            body = _read(path, part)
            if earlier and earlier.strip('"') == _md5(body).hex():
                return earlier
            return str(self._request("upload_part", name, Body=body, **which)["ETag"])

        self._in_parts(name, parts, send, lambda position: self.reach(name, position))

    def copy(self, existing: str, name: str) -> None:
        source = self._key(existing)
        if len(parts := _parts(self._request("head_object", existing)["ContentLength"])) == 1:
            self._request("copy_object", name, CopySource=source)
            return

        def send(part: range, _: str | None, which: dict[str, Any]) -> str:
            span = f"bytes={part[0]}-{part[-1]}"
            reply = self._request("upload_part_copy", name, CopySource=source, CopySourceRange=span, **which)
            return str(reply["CopyPartResult"]["ETag"])

        self._in_parts(name, parts, send, lambda _: None)

    def write(self, name: str, content: bytes) -> None:
        self._request("put_object", name, Body=content)

    def has_checksum_of(self, file: SourceFile, path: Path) -> bool:
        """An ETag is the MD5 of the bytes, or of the MD5s of the parts. With a KMS key it is neither."""
        digests = [*self.pool.map(lambda part: _md5(_read(path, part)), _parts(file.size))]
        tag = f"{_md5(b''.join(digests)).hex()}-{len(digests)}" if digests[1:] else digests[0].hex()
        return file.content in [content_of(file.name, {"size": file.size, "ETag": t}) for t in (tag, f'"{tag}"')]

    def _in_parts(
        self,
        name: str,
        parts: list[range],
        send: Callable[[range, str | None, dict[str, Any]], str],
        reach: Callable[[int], None],
    ) -> None:
        """A failure leaves the upload open, for the next push to go on with."""
        upload, earlier = self._unfinished(name) or (self._request("create_multipart_upload", name)["UploadId"], {})

        def send_numbered(number: int) -> dict[str, Any]:
            tag = send(parts[number - 1], earlier.get(number), {"UploadId": upload, "PartNumber": number})
            return {"PartNumber": number, "ETag": tag}

        sent = []
        for part, entry in zip(parts, self.pool.map(send_numbered, range(1, len(parts) + 1)), strict=True):
            sent.append(entry)
            reach(part.stop)
        self._request("complete_multipart_upload", name, UploadId=upload, MultipartUpload={"Parts": sent})

    def _unfinished(self, name: str) -> tuple[str, dict[int, str]] | None:
        """The ID of an upload that was cut short, and the ETags of its parts."""
        bucket, key = self._key(name).values()
        # These two listings need permissions that a writer may lack.
        with suppress(CorpusError):
            found = self._call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key).get("Uploads", ())
            for upload in (entry["UploadId"] for entry in found if entry["Key"] == key):
                tags: dict[int, str] = {}
                while True:
                    page = self._request("list_parts", name, UploadId=upload, PartNumberMarker=max(tags, default=0))
                    tags |= {part["PartNumber"]: part["ETag"] for part in page.get("Parts", ())}
                    if not (page.get("IsTruncated") and page.get("Parts")):
                        return upload, tags
        return None

    def _key(self, name: str) -> dict[str, str]:
        bucket, key, _ = ask(lambda files: files.split_path(f"{self.url}/{name}"))
        return {"Bucket": bucket, "Key": key}

    def _request(self, method: str, name: str, **arguments: Any) -> Any:
        return self._call_s3(method, **self._key(name), **arguments)

    def _call_s3(self, method: str, **arguments: Any) -> Any:
        return self.call(lambda: ask(lambda files: files.call_s3(method, **arguments, **files.req_kw)))


def _parts(size: int) -> list[range]:
    step = max(PART_BYTES, -(-size // MOST_PARTS))
    return [range(start, min(start + step, size)) for start in range(0, size or 1, step)]


def _read(path: Path, part: range) -> bytes:
    with path.open("rb") as file:
        file.seek(part.start)
        return file.read(len(part))


def _md5(content: bytes) -> bytes:
    return hashlib.md5(content, usedforsecurity=False).digest()


PLACE = S3Bucket
