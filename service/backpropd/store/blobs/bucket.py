"""Blobs in S3. The endpoint, region, credentials and CA bundle come from the usual AWS_* variables."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from backprop.errors import BackpropError, FailedPrecondition, InvalidArgument, ResourceExhausted, Unavailable
from backpropd.config.limits import MIB

if TYPE_CHECKING:
    from obstore.store import ClientConfig

_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_IDLE_TIMEOUT = timedelta(seconds=30)
# Long enough to outlast S3's SlowDown. obstore's default of three minutes is longer than callers wait.
_RETRY_TIMEOUT = timedelta(seconds=20)
# With these three, an upload succeeds on a link as slow as 0.6 Mbit/s.
_PART_BYTES = 5 * MIB
_CONCURRENT_PARTS = 4
_PART_TIMEOUT = timedelta(minutes=5)
_MAX_PARTS = 10_000  # S3's limit
_PROBE_KEY = "probe"


class Bucket:
    def __init__(self, url: str, scratch: Path) -> None:
        self._scratch = scratch
        if not re.fullmatch(r"s3://[\w.-]+(/[^?#]*)?", url):
            raise InvalidArgument("--blob-url must be s3://BUCKET/PREFIX; AWS_* variables give the rest")
        # `timeout` covers a whole request. `read_timeout` runs until the reply, even while a body is sent.
        self._reader = _client(
            url, _RETRY_TIMEOUT, {"timeout": timedelta(hours=1), "read_timeout": _IDLE_TIMEOUT}
        )
        self._writer = _client(url, _RETRY_TIMEOUT, {"timeout": _PART_TIMEOUT})
        self._fail_fast = _client(url, timedelta(seconds=1), {"timeout": _IDLE_TIMEOUT})

    def add(self, key: str, file: Path) -> None:
        part_bytes = max(_PART_BYTES, file.stat().st_size // _MAX_PARTS + 1)
        with _translated_errors("PutObject"):
            obstore.put(self._writer, key, file, chunk_size=part_bytes, max_concurrency=_CONCURRENT_PARTS)

    @contextmanager
    def fetch(self, key: str) -> Iterator[Path]:
        with tempfile.NamedTemporaryFile(dir=self._scratch) as copy:
            with _translated_errors("GetObject"):
                stored = obstore.get(self._reader, key)
                _require_room(self._scratch, stored.meta["size"])
                copy.writelines(stored.stream())
            copy.flush()
            yield Path(copy.name)

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), _translated_errors("DeleteObject"):
            obstore.delete(self._fail_fast, key)  # If this fails, the next collection tries again.

    def check(self) -> None:
        # A listing costs twelve times as much as GET, and HEAD cannot tell a missing key from a lost bucket.
        with suppress(FileNotFoundError), _translated_errors("GetObject or ListBucket"):
            obstore.get(self._fail_fast, _PROBE_KEY)

    def check_permissions(self) -> None:
        # A full or busy bucket must not stop the server from starting, since users need it to delete things.
        with suppress(ResourceExhausted, Unavailable), _translated_errors("PutObject"):
            obstore.put(self._fail_fast, _PROBE_KEY, b"")
        self.delete(_PROBE_KEY)


def _require_room(scratch: Path, size: int) -> None:
    free = shutil.disk_usage(scratch).free
    if size > free:
        raise ResourceExhausted(
            f"a file from the bucket needs {size / MIB:,.0f} MiB of scratch space, and "
            f"{free / MIB:,.0f} MiB are free; give the server's --data-dir a larger disk"
        )


def _client(url: str, retry_timeout: timedelta, timeouts: "ClientConfig") -> S3Store:
    try:
        return S3Store.from_url(
            url,
            disable_bulk_delete=True,  # not every S3 server has it
            client_options=_client_options() | timeouts,
            retry_config={
                "max_retries": 100,  # High enough that `retry_timeout` is the real limit.
                "retry_timeout": retry_timeout,
                "backoff": {"init_backoff": retry_timeout / 100, "max_backoff": retry_timeout / 5, "base": 2},
            },
        )
    except BaseError as error:
        raise InvalidArgument("--blob-url or an AWS_* variable cannot be used") from error


def _client_options() -> "ClientConfig":
    """Read these from the environment ourselves: given any client option, obstore ignores the variables."""
    endpoints = {name: os.environ[name] for name in _ENDPOINT_VARIABLES if name in os.environ}
    for name, endpoint in endpoints.items():
        if not re.fullmatch(r"https?://\S+", endpoint):  # obstore would panic at the first call
            raise InvalidArgument(f"{name} must be a URL such as https://HOST:PORT, not {endpoint!r}")
    options: ClientConfig = {
        "allow_http": any(endpoint.startswith("http://") for endpoint in endpoints.values()),
    }
    if authorities := os.environ.get("AWS_CA_BUNDLE"):
        options["root_certificate"] = Path(authorities).read_bytes()
    return options


@contextmanager
def _translated_errors(right: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        # obstore raises this for every 404. A 404 from a missing bucket or a gateway is not data loss.
        if "NoSuchKey" in str(error):
            raise
        raise Unavailable("the blob store's bucket cannot be found") from error
    except BaseError as error:
        raise _error_from_report(str(error), right) from error


def _error_from_report(report: str, right: str) -> BackpropError:
    """obstore gives a reply's status and S3's code only as text."""
    reply = re.search(r"status code: (\d+)(?:.*?<Code>([\w.]+))?", report, re.DOTALL)
    if not reply:
        return Unavailable("the blob store cannot be reached; try again")
    status = int(reply[1])
    code = reply[2] or ""
    answer = f"{status} {code}".strip()
    if status == HTTPStatus.INSUFFICIENT_STORAGE or "QuotaExceeded" in code:
        return ResourceExhausted(f"the blob store is full ({answer}), so nothing was saved; free some space")
    if code == "AccessDenied":
        return FailedPrecondition(f"the blob store denies the server the right to {right}")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):  # Temporary while keys are being rotated.
        return Unavailable(f"the blob store refuses the server's credentials ({answer})")
    return Unavailable(f"the blob store answers {answer}; try again")
