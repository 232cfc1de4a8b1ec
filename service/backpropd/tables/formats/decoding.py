"""Converts text files to UTF-8, which is all that their parsers read. chardet guesses other encodings."""

import codecs
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import chardet
import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import MIB, Limits

_WORD = re.compile(rb"[A-Za-z\x80-\xff][@-\xff]*")
_BROKEN = re.compile("[\udc80-\udcff]")  # as surrogateescape marks them
_OTHER_ENCODING = pb.Remedy(condition="if names or categories look wrong", option="encoding")


class TextFile(NamedTuple):
    path: Path  # valid UTF-8, perhaps after a byte order mark
    lines: int
    shortest_lines: float  # the least mean length that lines have in any MiB
    findings: list[pb.Finding]


def text_file(path: Path, encoding: str, limits: Limits, scratch: Path) -> TextFile:
    """The file in UTF-8. Bytes that the encoding has no character for are replaced and counted."""
    lines, shortest, sample = _survey(path)
    if encoding:
        _check_name(encoding)
    is_utf8 = _is_utf8(encoding) if encoding else b"\0" not in sample
    if is_utf8 and (not sample or _is_valid_utf8(path)):
        return TextFile(path, lines, shortest, [])

    findings = []
    if not encoding:
        encoding = _guess_encoding(sample)
        if not encoding.lower().startswith("utf"):
            message = f"guessed that the text is in {encoding}"
            findings.append(pb.Finding(code="encoding", message=message, remedies=[_OTHER_ENCODING]))
    copy = scratch / "utf-8"
    if broken := _transcode(path, encoding, copy, limits):
        message = f"replaced {counted(broken, 'broken byte')} in the {encoding} text with \ufffd"
        findings.append(pb.Finding(code="broken_bytes", message=message, remedies=[_OTHER_ENCODING]))
    lines, shortest, _ = _survey(copy)
    return TextFile(copy, lines, shortest, findings)


def _guess_encoding(sample: bytes) -> str:
    if _is_mostly_utf8(sample):  # chardet rules UTF-8 out for one broken byte
        return "UTF-8"
    # A table is mostly digits and repeats, which mislead chardet. UTF-16 and binary files have zero bytes.
    if b"\0" not in sample:
        sample = b" ".join(dict.fromkeys(_WORD.findall(sample)))
    encoding = chardet.detect(
        sample,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(sample),
        prefer_superset=True,
        no_match_encoding=None,
    )["encoding"]
    if encoding is None and not sample.isascii():
        remedy = pb.Remedy(condition="if it is text", option="encoding")
        problem = "the file is neither text in a recognised encoding nor in a known format"
        raise InvalidArgument(problem, "data", [remedy])
    return encoding or "UTF-8"  # ASCII that is padded with zero bytes


def _is_mostly_utf8(sample: bytes) -> bool:
    text = sample.decode(errors="ignore")
    non_ascii_characters = len(text) - len(text.encode("ascii", "ignore"))
    broken_bytes = len(sample) - len(text.encode())
    return non_ascii_characters > broken_bytes


def _check_name(encoding: str) -> None:
    try:
        b"1234".decode(encoding, "replace")
    except (LookupError, ValueError):
        raise InvalidArgument(f"no text encoding is named {quoted(encoding)}", "options.encoding") from None


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith("utf-8")


def _is_valid_utf8(path: Path) -> bool:
    try:
        deque(_texts(path, "utf-8", "strict"), 0)
    except InvalidArgument:
        return False
    return True


def _transcode(path: Path, encoding: str, copy: Path, limits: Limits) -> int:
    """Writes the copy, and gives the count of bytes that were replaced."""
    is_utf8 = _is_utf8(encoding)  # which may hold the replacement character itself
    broken = 0
    with copy.open("wb") as file:
        for text in _texts(path, encoding, "surrogateescape" if is_utf8 else "replace"):
            if is_utf8:
                text, count = _BROKEN.subn("\ufffd", text)
            else:
                count = text.count("\ufffd")
            broken += count
            limits.check("upload_bytes", file.tell() // 3, "characters")
            file.write(text.encode(errors="replace"))
    return broken


def _survey(path: Path) -> tuple[int, float, bytes]:
    """The count of lines, their least mean length, and the first bytes that are not all plain ASCII."""
    lines = 0
    shortest = float(MIB)
    sample = b""
    with path.open("rb") as file:
        while chunk := file.read(MIB):
            check_cancelled()
            codes = np.frombuffer(chunk, np.uint8)
            breaks = int(np.count_nonzero(codes == 10))
            if b"\r" in chunk:
                breaks += int(np.count_nonzero((codes[:-1] == 13) & (codes[1:] != 10)))
            lines += breaks
            shortest = min(shortest, MIB / (breaks + 1))
            if not sample and (not chunk.isascii() or (file.tell() <= MIB and b"\0" in chunk)):
                sample = chunk + file.read(MIB // 4)
                file.seek(len(chunk) - len(sample), 1)
    return lines, shortest, sample


def _texts(path: Path, encoding: str, errors: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding, errors=errors, newline="") as file:
            while text := file.read(MIB):
                check_cancelled()
                yield text
    except UnicodeError as error:  # such as UTF-16 without its byte order mark
        raise InvalidArgument(f"the file is not in {quoted(encoding)}: {error}", "options.encoding") from None
