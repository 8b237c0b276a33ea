"""Keeps the credentials in URLs out of names, logs and errors."""

import logging
import re
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from corpus_assets.display import redact
from corpus_assets.errors import CorpusError
from corpus_assets.hashing import key_of

# The parameters of S3's, Google's and CloudFront's signed URLs. They change while the file does not.
_SIGNATURE = re.compile(
    r"x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id|access_token|api_?key",
    re.IGNORECASE,
)
# Azure's are so short that they count only beside its "sig".
_AZURE = {"sig", "se", "st", "sp", "sv", "sr", "spr", "sip", "si", "skoid", "sktid", "skt", "ske", "sks", "skv"}


def public_url(url: str) -> str:
    """The URL without user, password or query. A query that picks the file leaves a hash, to tell two files apart."""
    url = re.sub(r"(?<=://)[^/]*@", "", url)
    if not url.lower().startswith(("http://", "https://")):
        return url
    url, _, query = url.partition("#")[0].partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    azure = _AZURE if "sig" in dict(pairs) else set()
    picking = [(key, value) for key, value in pairs if not (_SIGNATURE.fullmatch(key) or key in azure)]
    folder, _, name = url.rpartition("/")
    return f"{folder}/({key_of(picking)[:12]}){name}" if picking else url


def refuse_unparsable(url: str) -> None:
    """Its secrets cannot be told from the rest, so none of it may be shown or sent."""
    try:
        parts = urlsplit(url)
        # S3's access points have colons in their names. Elsewhere, asking for the port checks it.
        is_sound = parts.netloc.startswith("arn:") or parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise CorpusError("a URL's host or port is not valid. In a password, write / as %2F, ? as %3F and # as %23.")
    if "@" in parts.netloc and parts.scheme not in ("http", "https"):
        raise CorpusError(f"a {parts.scheme}:// address takes no user or password. Set them in the environment.")


def without_secrets(text: str, url: str) -> str:
    """Another library's words about `url`, without its user, password, query or fragment, whole or in pieces."""
    parts = urlsplit(url)
    values = [pair.partition("=")[2] or pair for pair in parts.query.split("&")]
    pieces = filter(None, (parts.username, parts.password, parts.query, parts.fragment, *values))
    spellings = {spelling for piece in pieces for spelling in (piece, unquote(piece), quote(unquote(piece)))}
    for secret in sorted(spellings, key=len, reverse=True):
        # Only where it stands alone, or `?v=1` would take the ones out of every number.
        text = re.sub(rf"(?<![^\W_])(?<!\d\.){re.escape(secret)}(?![^\W_]|\.\d)", "…", text)
    return redact(text)


def redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    return True
