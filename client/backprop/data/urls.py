"""URLs, which fsspec opens with the caller's own credentials. No credential in one is ever shown."""

import posixpath
import re
import secrets
import string
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeGuard
from urllib.parse import quote

from backprop.errors import BackpropError, FailedPrecondition, InvalidArgument

_SCHEME = re.compile(r"([a-z]\w+::)*[a-z][\w+.-]+://", re.IGNORECASE)
_URL_IN_TEXT = re.compile(r"[a-z][\w+.-]+://[^\s'\"]+", re.IGNORECASE)
# Secret keys often hold a slash that nobody escaped, so a password runs to the last @.
_USER = re.compile(r"(?<=://)([^/]*:.*|[^/]*)@", re.DOTALL)
_CONNECT_SECONDS = 30
_SILENT_SECONDS = 300


def is_url(path: object) -> TypeGuard[str]:
    return isinstance(path, str) and bool(_SCHEME.match(path))


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def shown(path: object) -> str:
    """A path as it is, or a URL without its user, password, query and fragment."""
    if not is_url(path):
        return str(path)
    start, *rest = re.split("[?#]", path, maxsplit=1)
    if "@" in "".join(rest) and "@" not in start:  # the ? or # may have been part of a password
        start = re.sub(r"(?<=://)[^/]*:.*", "…", start, flags=re.DOTALL)
    return _USER.sub("", start)


def file_name(url: str) -> str:
    return shown(url).partition("://")[2].rstrip("/").rpartition("/")[2]


def file_system(url: str) -> tuple[Any, str]:
    """The URL's file system, and its path in that. A new one has no stale listings or credentials."""
    try:
        import fsspec

        if not is_http(url):
            return fsspec.url_to_fs(url, skip_instance_cache=True)  # type: ignore[no-any-return]
        import aiohttp
    except ImportError as error:
        lacking = error.__cause__ if isinstance(error.__cause__, ImportError) else error
        package = (lacking.name or "fsspec").partition(".")[0]
        wanted = "'fsspec[http]'" if package in ("fsspec", "aiohttp") else package
        if package == "fsspec" and url.startswith("s3"):
            wanted = "s3fs"
        raise FailedPrecondition(f"{shown(url)!r} needs a package: pip install {wanted}") from None
    # aiohttp would end a transfer after five minutes, ignore proxies and .netrc, and respell a signed query.
    timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
    configured = fsspec.config.conf.get("http", {}).get("client_kwargs", {})
    client = {"timeout": timeout, "trust_env": True} | configured
    system = fsspec.filesystem("http", skip_instance_cache=True, client_kwargs=client, encoded=True)
    return system, quote(url.partition("#")[0], safe=string.punctuation)


def open_url(system: Any, path: str) -> Any:
    """For reading from start to end. From a web server that is one transfer, since not all serve ranges."""
    return system.open(path, "rb", block_size=0) if is_http(path) else system.open(path, "rb")


def upload(file: Path, system: Any, path: str) -> None:
    """The file appears whole, or not at all."""
    if is_http(path):  # stores refuse a PUT without a length
        headers = system.kwargs.get("headers", {}) | {"Content-Length": str(file.stat().st_size)}
        system.put_file(str(file), path, method="put", headers=headers, allow_redirects=False)
    elif system.async_impl:  # these are the object stores, which show an object only once it is whole
        system.put_file(str(file), path)
    else:
        unfinished = posixpath.join(posixpath.dirname(path), f".{secrets.token_hex(16)}.part")
        try:
            system.put_file(str(file), unfinished)
            system.mv(unfinished, path)
        except BaseException:
            with suppress(Exception):
                system.rm_file(unfinished)
            raise


@contextmanager
def translating_errors(url: str, action: str, field: str) -> Iterator[None]:
    """Each file system raises errors of its own library, and those tend to quote the whole URL."""
    try:
        yield
    except BackpropError:
        raise
    except Exception as error:
        raise InvalidArgument(f"cannot {action} {shown(url)!r}: {_cause(error, url)}", field) from None


def _cause(error: BaseException, url: str) -> str:
    if isinstance(error, FileNotFoundError):
        if not is_http(url) or error.__cause__ is None:
            return "no such file"
        error = error.__cause__  # fsspec reports any failure of a request in this way
    if isinstance(status := getattr(error, "status", None), int):
        return f"the server answered with status {status}"
    if shown(url) != url:
        return "no access" if isinstance(error, PermissionError) else type(error).__name__
    return _URL_IN_TEXT.sub(lambda found: shown(found[0]), str(error)) or type(error).__name__
