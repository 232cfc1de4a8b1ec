"""Text files in UTF-8, which is all that their parsers read. chardet names any other encoding."""

import codecs
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backpropd.config.limits import MIB, Limits
from backpropd.config.pace import pace

# Each one more makes it likelier that a few Western accents are taken for another script.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "latin-1", "cp1250", "cp1251", "cp1253", "cp1254", "cp932"),
]
# chardet takes all encodings as equally common.
_ODDS = {"Windows-1252": 2, "ISO-8859-1": 1.9, "Windows-1250": 1.6, "Windows-1254": 1.6}
_CONTROL = bytes([*range(9), *range(14, 26)])
_WORD = re.compile(rb"[A-Za-z\x80-\xff][@-\xff]*")
_BROKEN = re.compile("[\udc80-\udcff]")  # as surrogateescape marks them


class TextFile(NamedTuple):
    path: Path  # valid UTF-8, perhaps after a byte order mark
    lines: int
    shortest_lines: float  # the least mean length that lines have in any MiB
    findings: list[pb.Finding]


def text_file(path: Path, encoding: str, limits: Limits, scratch: Path) -> TextFile:
    """Bytes that the encoding has no character for are replaced and counted."""
    lines, shortest, sample = _survey(path)
    if not sample and not encoding:
        return TextFile(path, lines, shortest, [])
    findings = []
    remedy = pb.Remedy(condition="if names or categories look wrong", option="encoding")
    if not encoding and not (encoding := _detected(sample)).lower().startswith("utf"):
        findings.append(
            pb.Finding(code="encoding", message=f"read the text as {encoding}", remedies=[remedy])
        )
    try:
        b"1234".decode(encoding, "replace")
    except (LookupError, ValueError):
        raise InvalidArgument(f"no text encoding is named {quoted(encoding)}", "options.encoding") from None
    is_utf8 = codecs.lookup(encoding).name.startswith("utf-8")
    if is_utf8:
        with suppress(InvalidArgument):
            deque(_texts(path, "utf-8", "strict"), 0)
            return TextFile(path, lines, shortest, [])

    copy, broken = scratch / "utf-8", 0
    with copy.open("wb") as file:
        for text in _texts(path, encoding, "surrogateescape" if is_utf8 else "replace"):
            text, count = _BROKEN.subn("\ufffd", text) if is_utf8 else (text, text.count("\ufffd"))
            broken += count
            limits.check("upload_bytes", file.tell() // 3, "characters")
            file.write(text.encode(errors="replace"))
    if broken:
        message = f"replaced {counted(broken, 'broken byte')} in the {encoding} text with \ufffd"
        findings.append(pb.Finding(code="broken_bytes", message=message, remedies=[remedy]))
    return TextFile(copy, *_survey(copy)[:2], findings)


def _survey(path: Path) -> tuple[int, float, bytes]:
    """The count of lines, their least mean length, and the first bytes that are not all plain ASCII."""
    lines, shortest, sample = 0, float(MIB), b""
    with path.open("rb") as file:
        while chunk := file.read(MIB):
            pace()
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


def _detected(sample: bytes) -> str:
    # chardet rules UTF-8 out for one broken byte, though other encodings hardly ever look like it by chance.
    text = sample.decode(errors="ignore")
    if len(text) - len(text.encode("ascii", "ignore")) > len(sample) - len(text.encode()):
        return "UTF-8"

    import chardet

    if len(sample.translate(None, _CONTROL)) > 0.99 * len(sample):  # not UTF-16, and not binary
        sample = b" ".join(dict.fromkeys(_WORD.findall(sample)))  # digits would drown the few letters
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=2 * MIB, include_encodings=_ENCODINGS
    )
    best = max(guesses, key=lambda guess: guess["confidence"] * _ODDS.get(guess["encoding"] or "", 1))
    if best["encoding"] is None and not sample.isascii():
        remedy = pb.Remedy(condition="if it is text", option="encoding")
        raise InvalidArgument("the file is neither text nor in a known format", "data", [remedy])
    return best["encoding"] or "UTF-8"


def _texts(path: Path, encoding: str, errors: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding, errors=errors, newline="") as file:
            while text := file.read(MIB):
                pace()
                yield text
    except UnicodeError as error:  # such as UTF-16 without its byte order mark
        raise InvalidArgument(f"the file is not in {quoted(encoding)}: {error}", "options.encoding") from None
