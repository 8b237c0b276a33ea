"""What every remote call shares: retries as the server asks, and errors that hold no credentials."""

import email.utils
import errno
import http.client
import re
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import tenacity

from corpus_assets.errors import CorpusError, TransferError, explained
from corpus_assets.sources.redaction import without_secrets

T = TypeVar("T")
Advance = Callable[[int], None]
"""Takes the bytes received since the last call. It raises if the build is being stopped."""

ATTEMPTS = 6
BLOCK_BYTES = 1 << 20
# The Hub's rate limits reset every five minutes.
LONGEST_WAIT_SECONDS = 330
# Clients are told by name, since each has its own classes and is imported only if it is used.
_CLIENTS = re.compile(r"aiohttp|(aio)?botocore|httpx2?|httpcore2?|huggingface_hub|requests|urllib3|google|gcsfs")
# A refused connection is left out: it means being offline.
_DROPPED = re.compile(
    "Timeout|Payload|Disconnected|Connection(Reset|Closed)|RemoteProtocol|ReadError|IncompleteRead|ResponseStreaming|"
    "ClientOSError|(Spoiled|Broken)Transfer"
)


class SpoiledTransfer(Exception):
    """The bytes that arrived are not the listed ones."""


class ChangedSource(CorpusError):
    """The file is no longer the pinned one, and the bytes that arrived may be of either."""


class WrongBytes(TransferError):
    """Every try was spoiled."""


class NotFound(CorpusError):
    """The server has nothing at that address."""


class BrokenTransfer(ConnectionError):
    """A download stopped short, for a reason that its client does not make clear."""


def call_remote(what: str, call: Callable[[], T], advance: Advance = lambda _: None, url: str = "") -> T:
    """`what` is shown to the user. `url` is the address with its secrets, which no error will hold."""

    def sleep(seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            advance(0)
            time.sleep(min(left, 0.2))

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        wait=_wait,
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        sleep=sleep,
        reraise=True,
    )
    try:
        return retrying(call)
    except CorpusError as error:
        failure = type(error)(str(error))
    except Exception as error:
        failure = _explain(what, error, url)
    # Raised out here so that the library's error, which may quote a signed URL, is not chained.
    raise failure


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _reply(error: BaseException | None) -> tuple[int | None, Mapping[str, str]]:
    """The HTTP status and headers behind an error of aiohttp, httpx, requests, botocore, gcsfs or hf_xet."""
    for cause in _causes(error):
        holder = getattr(cause, "response", cause)
        if isinstance(holder, dict) and (metadata := holder.get("ResponseMetadata")):
            return metadata.get("HTTPStatusCode"), {}
        # aiohttp gives a body that was cut short a `code` of 400, which no server sent.
        for attribute in ("code",) if type(cause).__module__.startswith("gcsfs") else ("status_code", "status"):
            if isinstance(status := getattr(holder, attribute, None), int):
                return status, getattr(holder, "headers", None) or {}
        if worded := re.search(r"HTTP status \w+ error \((\d{3}) ", str(cause)):
            return int(worded[1]), {}
    return None, {}


def status_of(error: BaseException) -> int | None:
    return _reply(error)[0]


def may_pass(error: BaseException) -> bool:
    if isinstance(error, CorpusError):
        return False
    if status := status_of(error):
        return status in (408, 429) or status >= 500
    return any(_DROPPED.search(type(cause).__name__) for cause in _causes(error))


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, SpoiledTransfer):
        return 0
    headers = _reply(error)[1]
    asked = headers.get("Retry-After", "")
    if asked.isdigit():
        seconds = float(asked)
    elif date := email.utils.parsedate_tz(asked):
        seconds = email.utils.mktime_tz(date) - time.time()
    elif reset := re.search(r"\br=0;\s*t=(\d+)", headers.get("RateLimit", "")):
        seconds = int(reset[1]) + 1
    else:
        seconds = 0.25 * 2 ** (state.attempt_number - 1)
    return min(max(seconds, 0), LONGEST_WAIT_SECONDS)


def _explain(what: str, error: Exception, url: str) -> CorpusError:
    status = status_of(error)
    *_, root = _causes(error)
    reason = str(root).partition("\n")[0].rstrip(".") or type(root).__name__
    if status and "://" in reason:
        reason = f"HTTP {status} {http.client.responses.get(status, '')}".strip()
    elif not isinstance(error, SpoiledTransfer):
        reason = without_secrets(reason, url)
    if isinstance(error, SpoiledTransfer):
        return WrongBytes(f"{what}: {reason}, {ATTEMPTS} times. If it changed at its source, run `build --refresh`.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return CorpusError(f"{what}: {explained(error)}")
    if isinstance(error, OSError) and error.filename:
        return CorpusError(f"{what}: {error.filename}: {error.strerror}. Check that path and its disk.")
    # gcsfs says so in words only.
    is_refused = isinstance(error, PermissionError) or reason.startswith("Forbidden: ")
    if status in (401, 403) or is_refused or "Credentials" in type(root).__name__:
        return CorpusError(f"{what}: access was refused ({reason}). Check your credentials, and a signed URL's expiry.")
    if status == 404 or (isinstance(error, FileNotFoundError) and root is error):
        return NotFound(f"{what}: not found. Check the address; if the file was removed, run `build --refresh`.")
    if isinstance(root, OSError) or any(_CLIENTS.match(type(cause).__module__) for cause in _causes(error)):
        return TransferError(f"{what}: {reason}. Check the network, then run again; finished work is kept.")
    place = traceback.extract_tb(root.__traceback__ or error.__traceback__)[-1]
    return CorpusError(
        f"{what}: unexpected {type(root).__name__} ({reason}) in {Path(place.filename).name}, line {place.lineno}. "
        "Unless the server sent something odd, this is a bug in corpus-assets: please report it."
    )


def range_from(start: int, stop: int | None = None) -> dict[str, str]:
    return {"Range": f"bytes={start}-{stop - 1 if stop else ''}"} if start or stop else {}


def start_of(content_range: str | None) -> int:
    found = re.match(r"bytes (\d+)-", content_range or "")
    return int(found[1]) if found else 0
