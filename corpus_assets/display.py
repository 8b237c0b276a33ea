"""Numbers as people read them, and users' text made harmless."""

import re
import string

# Control characters, bidirectional overrides, line separators and undecodable bytes of file names.
_CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_IN_BLOCK = re.compile(f"[{_CONTROLS}]")
_IN_LINE = re.compile(rf"[\t\n{_CONTROLS}]")
# A URL that was taken for a path has lost a slash, and a password may hold some.
_CREDENTIALS = re.compile(r"(?:(?<=://)|(?<=:/)(?!/))(?:[^/:]*:(?!\d+/).*|[^/]*)@")
# In a web address, all after ? or #. Elsewhere ? is a wildcard, unless an ending precedes it or a key follows.
_BEFORE_QUERY = re.compile(r"(?i)https?:/[^?#]*(?=[?#])|\.[a-z]{2,}(?=\?[\w%&])|\w(?=[?#][^/=]*=)")
# What a message quotes of a file's content stands between these, so that it can be left out.
_EXCERPT = re.compile("⟦[^⟧\n]*⟧?")
_NAME = re.compile(r"[!-~]{0,40}")


def printable(text: str, *, keep_lines: bool = False) -> str:
    """Spells out the characters that a terminal would act on."""
    return (_IN_BLOCK if keep_lines else _IN_LINE).sub(lambda match: ascii(match[0])[1:-1], text)


def without_markdown(text: str) -> str:
    """Escapes every mark that Markdown might act on."""
    return re.sub(f"[{re.escape(string.punctuation)}]", r"\\\g<0>", text)


def excerpt(text: str) -> str:
    """For any part of a message that may hold some of a document."""
    return "⟦{}⟧".format(text.replace("⟧", "]").replace("\n", r"\n"))


def without_excerpts(message: str) -> str:
    return _EXCERPT.sub("⟦…⟧", message)


def redact(message: str) -> str:
    """Strips the user, password, query and fragment from the URLs in a message, also from those we never held."""
    return re.sub(r"\S+", lambda word: _redact_value(word[0]), message)


def _redact_value(value: str) -> str:
    value = _CREDENTIALS.sub("", value)
    if query := _BEFORE_QUERY.search(value):
        return value[: query.end()] + value[len(value.rstrip("'\"),.:")) :]
    return value


def shortened(text: str, width: int) -> str:
    """Cuts out the middle, since names tend to differ at the end: in a split, a file name or a number."""
    if len(text) <= width:
        return text
    head = width // 3
    tail = width - head - 1
    return f"{text[:head]}…{text[len(text) - tail :]}"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.95:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(names: list[str], most: int = 20) -> str:
    shown = ", ".join(f'"{printable(shortened(_redact_value(name), 60))}"' for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def found_names(names: list[str]) -> str:
    """Names that a file gives. They may be text, as when a CSV has no header."""
    return quoted(names) if all(map(_NAME.fullmatch, names)) else excerpt(quoted(names))
