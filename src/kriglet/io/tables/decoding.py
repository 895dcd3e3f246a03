"""The text of a file."""

import codecs
import gzip
import zlib
from pathlib import Path

from kriglet.errors import InputError
from kriglet.io.tables.reading import Reading

IF_LETTERS_LOOK_WRONG = "If letters look wrong, pass its own, as in encoding='cp1250' (--encoding cp1250)."
_ADVICE = "Name its encoding, as in encoding='cp1250' (--encoding cp1250), or save it as CSV in UTF-8."


def read_as_utf8(path: Path, reading: Reading) -> tuple[bytes, list[str]]:
    """The content with plain line ends, and a note if its encoding had to be assumed."""
    content = path.read_bytes()
    if path.suffix.lower() == ".gz":
        try:
            content = gzip.decompress(content)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"It is not a whole gzip file ({error}).") from error
    content = content.removesuffix(b"\n\x1a")  # Programs from the days of DOS end a file with Ctrl-Z.
    if not (encoding := reading.encoding or _encoding(content, reading)):
        raise InputError(f"The file is not plain text in a usual encoding. {_ADVICE}")
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(f"The file is not in the encoding {encoding!r} ({error}). {_ADVICE}") from error
    if not text or text.isspace():
        raise InputError("The file is empty.")
    if "\0" in text:
        raise InputError(f"The file is not plain text. {_ADVICE}")
    content = (content if encoding == "utf-8" else text.encode()).removeprefix(codecs.BOM_UTF8)
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content
    if encoding != "cp1252" or reading.encoding or reading.encoding_of_fit or text.isascii():
        return content, []
    return content, [
        f"{path.name} is not in UTF-8, so its encoding was assumed to be Windows-1252 (cp1252). "
        + IF_LETTERS_LOOK_WRONG
    ]


def _encoding(content: bytes, reading: Reading) -> str | None:
    import chardet

    # A table has too few words to tell code pages apart, so only one is on offer beside Unicode.
    offered = ["utf-8", "utf-8-sig", "utf-16", reading.encoding_of_fit or "cp1252"]
    return chardet.detect(
        content, include_encodings=offered, max_bytes=len(content) + 1, no_match_encoding=None, compat_names=False
    )["encoding"]
