"""Stand-ins on loopback for the Hugging Face Hub with its Xet storage, an S3 bucket and a plain file server."""

import base64
import hashlib
import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

SIGNATURE = "s3cr3t-signature"
PAGE = 3


class Server:
    """`faults` maps a regex over "METHOD path" to a list of things to do to the next requests that match."""

    def __init__(self):
        self.requests, self.ranges, self.faults = [], [], {}
        self.sent = 0
        self._closed = threading.Event()
        self.halfway = self._closed.wait
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server._handle(self)

            do_HEAD = do_POST = do_PUT = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def asked(self, regex):
        return [request for request in self.requests if re.search(regex, request)]

    def _handle(self, request):
        url = urlsplit(request.path)
        line = f"{request.command} {unquote(url.path)}"
        self.requests.append(line)
        if request.headers.get("Expect"):
            request.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        form = parse_qs(request.body.decode() if "x-www-form" in request.headers.get("Content-Type", "") else url.query)
        fault = next((todo.pop(0) for regex, todo in self.faults.items() if todo and re.search(regex, line)), None)
        if callable(fault):
            fault()
        if fault == "spoil":
            request.body = request.body[:-1] + b"?"
        if fault == "stall":
            self._closed.wait()
        if fault in ("stall", "hang up"):
            return
        if isinstance(fault, tuple):
            status, headers, body = (*fault, b"")[:3]
            headers = dict(headers)
        else:
            status, headers, body = self.answer(request, url.path, form)
        if (
            status == 200
            and fault != "no ranges"
            # There a range is of the file that the answer describes.
            and "/reconstructions/" not in line
            and (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", "")))
        ):
            last = int(asked[2] or len(body) - 1)
            headers["Content-Range"] = f"bytes {asked[1]}-{last}/{len(body)}"
            self.ranges.append(int(asked[1]))
            status, body = 206, body[int(asked[1]) : last + 1]
        if fault == "flip":
            body = body[:-9] + bytes([body[-9] ^ 1]) + body[-8:]
        request.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            if value is not None:
                request.send_header(name, str(value))
        request.end_headers()
        if request.command != "HEAD":
            self.sent += len(body)
            request.wfile.write(body[: len(body) // 2] if fault in ("drop", "stall halfway") else body)
        if fault == "stall halfway":
            self.halfway()


class FileServer(Server):
    def __init__(self, files, *, etags=True, signed=False):
        super().__init__()
        self.files, self.etags, self.signed = files, etags, signed
        self.headers = {}

    def answer(self, request, path, form):
        if self.signed and form.get("X-Amz-Signature") != [SIGNATURE]:
            return 403, {}, b""
        name = unquote(path[1:]) + "".join(form.get("part", ()))
        if name.endswith("/") or any(other.startswith(f"{name}/") for other in self.files):
            links = "".join(
                f'<a href="/{other}">{other}</a>' for other in _children(self.files, name.rstrip("/") + "/")
            )
            return 200, {"Content-Type": "text/html"}, links.encode()
        if name not in self.files:
            return 404, {}, b""
        return 200, ({"ETag": _etag(self.files[name])} if self.etags else {}) | self.headers, self.files[name]


class Bucket(Server):
    """`s3://texts`. Unlike moto it can fail to list one prefix, and it starts at once."""

    def __init__(self, files):
        super().__init__()
        self.files, self.headers, self.unlistable, self.signatures = files, {}, {}, set()
        self.etag, self.received = _etag, []

    def answer(self, request, path, form):
        self.signatures.add(request.headers.get("Authorization"))
        if key := unquote(path).removeprefix("/texts").lstrip("/"):
            if request.command == "PUT":
                source = unquote(request.headers.get("x-amz-copy-source", "")).removeprefix("texts/")
                self.files[key] = self.files[source] if source else request.body
                self.received += [] if source else [key]
                return 200, {}, b"<CopyObjectResult/>" if source else b""
            if key not in self.files:
                return 404, {}, b""
            return 200, {"ETag": self.etag(self.files[key])} | self.headers, self.files[key]
        prefix = form.get("prefix", [""])[0]
        keys = _children(self.files, prefix) if "delimiter" in form else [k for k in self.files if k.startswith(prefix)]
        start = int(form.get("continuation-token", [0])[0])
        page = keys[start : start + PAGE]
        for refused, (status, code) in self.unlistable.items():
            if any(key.startswith(refused) and key != refused for key in page):
                return status, {}, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
        entries = [
            f"<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>"
            if key.endswith("/")
            else f"<Contents><Key>{key}</Key><Size>{len(self.files[key])}</Size>"
            f"<ETag>{self.etag(self.files[key])}</ETag></Contents>"
            for key in page
        ]
        if start + PAGE < len(keys):
            entries += f"<IsTruncated>true</IsTruncated><NextContinuationToken>{start + PAGE}</NextContinuationToken>"
        return (
            200,
            {},
            f"<ListBucketResult><KeyCount>{len(page)}</KeyCount>{''.join(entries)}</ListBucketResult>".encode(),
        )


def s3_settings(url, folder):
    """The environment for a client of the S3 server at `url`, and of no other."""
    unread = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"], str(folder / "none"))
    keys = {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": SIGNATURE}
    return {"AWS_ENDPOINT_URL": url, "AWS_MAX_ATTEMPTS": "1"} | keys | unread


@contextmanager
def serving_bucket(monkeypatch, folder):
    """A `Bucket` that this process's s3fs talks to."""
    import s3fs

    bucket = Bucket({})
    for name, value in s3_settings(bucket.url, folder).items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    yield bucket
    s3fs.S3FileSystem.clear_instance_cache()
    bucket.close()


def _children(names, folder):
    folder = folder.lstrip("/")
    return sorted({found[0] for name in names if (found := re.match(f"{re.escape(folder)}[^/]*/?", name))})


def _etag(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


class Hub(Server):
    def __init__(self):
        super().__init__()
        self.commits, self.main, self.gated = {}, {}, set()
        self.has_xet, self.blob_headers = False, []
        self.visibility, self.uploads = {}, []

    def settings(self, folder):
        """The environment for a client of this Hub."""
        homes = {"HF_HOME": str(folder / "hf"), "HF_HUB_CACHE": str(folder / "hf/hub")}
        return {"HF_ENDPOINT": self.url, "HF_TOKEN": ""} | homes

    def commit(self, repo, files):
        sha = hashlib.sha1(repr((repo, len(self.commits))).encode()).hexdigest()
        self.commits[sha], self.main[repo] = dict(files), sha
        return sha

    def answer(self, request, path, form):
        if path.startswith("/blobs/"):
            self.blob_headers.append(request.headers)
            return 200, {}, self._blob(path.split("/")[2])
        if path.startswith("/xet/"):
            return self._xet(request, path)
        if re.search(r"/repos/create|/validate-yaml|/lfs/|/preupload/|/commit/", path):
            return self._write(request, path)
        found = re.fullmatch(r"/(?:api/)?(?:datasets/|models/)?([^/]+/[^/]+)(?:/([a-z-]+)/([^/]+)(?:/(.*))?)?", path)
        if not found or found[1] not in self.main:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        repo, call, revision, rest = found[1], found[2], found[3] or "main", unquote(found[4] or "")
        sha = self.main[repo] if revision == "main" else revision
        if sha not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        files = self.commits[sha]
        may_read = repo not in self.gated or request.headers.get("Authorization") == "Bearer hf_allowed"
        if call in (None, "revision"):
            return 200, {}, json.dumps({"id": repo, "sha": sha}).encode()
        if call == "paths-info":
            return 200, {}, json.dumps([e for e in _entries(files, may_read) if e["path"] in form["paths"]]).encode()
        if call == "tree":
            return self._tree(path, _entries(files, may_read), rest, form)
        if not may_read:
            return 403, {"X-Error-Code": "GatedRepo"}, b""
        if rest not in files:
            # The Hub says what is missing; its mirrors do not.
            return 404, {} if "map" in rest else {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha}, b""
        if not _is_lfs(rest):
            return 200, {"X-Repo-Commit": sha, "ETag": f'"{_blob_id(files[rest])}"'}, files[rest]
        digest = hashlib.sha256(files[rest]).hexdigest()
        # Another name for this machine, so that the client takes it for the other origin that it is on the real Hub.
        location = f"{self.url.replace('127.0.0.1', 'localhost')}/blobs/{digest}/{rest}?Signature={SIGNATURE}"
        headers = {"X-Repo-Commit": sha, "X-Linked-Etag": f'"{digest}"', "X-Linked-Size": len(files[rest])}
        if self.has_xet:
            headers |= {"X-Xet-Hash": digest, "X-Xet-Refresh-Route": f"{self.url}/xet/token"}
        return 302, headers | {"Location": location}, b""

    def _write(self, request, path):
        """Large files come by Git LFS, and small ones within their commit."""
        if request.command == "PUT":
            self.uploads.append(request.body)
            return 200, {}, b""
        asked, *changes = map(json.loads, request.body.splitlines())
        status, reply, stored = 200, {}, {hashlib.sha256(data).hexdigest(): data for data in self.uploads}
        if path.endswith("/create"):
            repo = f"{asked['organization']}/{asked['name']}"
            status, reply = 409 if repo in self.main else 200, {"url": f"{self.url}/datasets/{repo}"}
            if status == 200:
                self.visibility[repo] = asked.get("visibility")
                self.commit(repo, {})
        elif path.endswith("/batch"):
            upload = {"actions": {"upload": {"href": f"{self.url}/lfs/upload?Signature={SIGNATURE}"}}}
            reply = {"objects": [entry if entry["oid"] in stored else entry | upload for entry in asked["objects"]]}
        elif "/preupload/" in path:
            modes = {file["path"]: "lfs" if _is_lfs(file["path"]) else "regular" for file in asked["files"]}
            reply = {"files": [{"path": n, "uploadMode": mode, "shouldIgnore": False} for n, mode in modes.items()]}
        elif "/commit/" in path:
            files = dict(self.commits[self.main[repo := "/".join(path.split("/")[3:5])]])
            for file in (change["value"] for change in changes):
                files[file["path"]] = stored[file["oid"]] if "oid" in file else base64.b64decode(file["content"])
            sha = self.commit(repo, files)
            reply = {"commitOid": sha, "commitUrl": f"{self.url}/datasets/{repo}/commit/{sha}"}
        return status, {}, json.dumps(reply).encode()

    def _blob(self, digest):
        blobs = (data for files in self.commits.values() for data in files.values())
        return next(data for data in blobs if hashlib.sha256(data).hexdigest() == digest)

    def _xet(self, request, path):
        """Each file is one xorb of one uncompressed chunk, under its sha256."""
        if path == "/xet/token":
            token = {"casUrl": f"{self.url}/xet", "exp": int(time.time()) + 3600, "accessToken": SIGNATURE}
            names = "X-Xet-Cas-Url", "X-Xet-Token-Expiration", "X-Xet-Access-Token"
            return 200, dict(zip(names, token.values(), strict=True)), json.dumps(token).encode()
        if not path.startswith(("/xet/v1/reconstructions/", "/xet/xorbs/")):
            return 404, {}, b""
        data = self._blob(digest := path.rpartition("/")[2])
        xorb = (b"\0" + len(data).to_bytes(3, "little")) * 2 + data
        if path.startswith("/xet/xorbs/"):
            return 206, {"Content-Range": f"bytes 0-{len(xorb) - 1}/{len(xorb)}"}, xorb
        start = int(re.match(r"bytes=(\d+)", request.headers.get("Range", "bytes=0"))[1])
        if start >= len(data):
            return 416, {}, b""
        chunks, url = {"start": 0, "end": 1}, f"{self.url}/xet/xorbs/{digest}?Signature={SIGNATURE}"
        plan = {
            "offset_into_first_range": start,
            "terms": [{"hash": digest, "unpacked_length": len(data), "range": chunks}],
            "fetch_info": {digest: [{"range": chunks, "url": url, "url_range": {"start": 0, "end": len(xorb) - 1}}]},
        }
        return 200, {}, json.dumps(plan).encode()

    def _tree(self, path, entries, folder, form):
        prefix, recursive = f"{folder}/".lstrip("/"), form.get("recursive", [""])[0]
        entries = [entry for entry in entries if entry["path"].startswith(prefix)]
        if not entries:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        entries = [e for e in entries if recursive.lower() == "true" or "/" not in e["path"][len(prefix) :]][::-1]
        start = int(form.get("cursor", [0])[0])
        more = {"Link": f'<{self.url}{path}?recursive={recursive}&cursor={start + PAGE}>; rel="next"'}
        return 200, more if start + PAGE < len(entries) else {}, json.dumps(entries[start : start + PAGE]).encode()


def _is_lfs(name):
    return not name.endswith((".json", ".jsonl", ".txt", ".md"))


def _blob_id(data):
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


def _entries(files, may_read):
    folders = {name[:end] for name in files for end in range(len(name)) if name[end] == "/"}
    entries = [{"type": "directory", "path": folder, "oid": "0" * 40} for folder in sorted(folders)]
    for name, data in files.items():
        digest = hashlib.sha256(data).hexdigest() if may_read else "*" * 64
        lfs = {"lfs": {"oid": digest, "size": len(data), "pointerSize": 130}}
        entries.append(
            {"type": "file", "path": name, "size": len(data), "oid": _blob_id(data)} | (lfs if _is_lfs(name) else {})
        )
    return entries
