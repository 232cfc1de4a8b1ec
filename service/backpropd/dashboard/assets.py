"""The stylesheet, the scripts and the icon. Each address holds a hash of the content, so it is cached."""

import gzip
import zlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

MEDIA_TYPES = {
    "dashboard.css": "text/css",
    "charts.js": "text/javascript",
    "dashboard.js": "text/javascript",
    "plotly.min.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}


def address(name: str) -> str:
    return f"/static/{name}?v={fingerprint(name)}"


def content(name: str) -> bytes:
    if name != "plotly.min.js":
        return Path(__file__).with_name("static").joinpath(name).read_bytes()
    package = find_spec("plotly")  # only its bundle is needed, so it is never imported
    assert package and package.origin
    return Path(package.origin).with_name("package_data").joinpath(name).read_bytes()


@cache
def fingerprint(name: str) -> str:
    return f"{zlib.crc32(content(name)):08x}"


@cache
def compressed(name: str) -> bytes:
    return gzip.compress(content(name), 6, mtime=0)
