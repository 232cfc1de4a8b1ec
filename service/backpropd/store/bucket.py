"""Blobs in S3. The endpoint, region, keys and trusted authority come from the usual AWS_* variables."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import obstore
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from backprop.errors import InvalidArgument, Unavailable

if TYPE_CHECKING:
    from obstore.store import ClientConfig

_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")


class Bucket:
    def __init__(self, url: str, scratch: Path) -> None:
        self._scratch = scratch
        if not re.fullmatch(r"s3://[\w.-]+(/[^?#]*)?", url):
            raise InvalidArgument("--blob-url must be s3://BUCKET/PREFIX; AWS_* variables give the rest")
        try:
            self._store = S3Store.from_url(
                url,
                disable_bulk_delete=True,  # not every S3 server has it
                client_options=_client_options(),
                # The default is three minutes; callers and the job runner retry by themselves.
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
            )
        except BaseError as error:
            raise InvalidArgument("--blob-url or an AWS_* variable cannot be used") from error

    def add(self, key: str, file: Path) -> None:
        with _translated():
            obstore.put(self._store, key, file)

    @contextmanager
    def fetch(self, key: str) -> Iterator[Path]:
        with tempfile.NamedTemporaryFile(dir=self._scratch) as copy:
            with _translated():
                copy.writelines(obstore.get(self._store, key).stream())
            copy.flush()
            yield Path(copy.name)

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), _translated():
            obstore.delete(self._store, key)

    def check(self) -> None:
        # A listing costs twelve times as much, and the reply to HEAD would not say what is missing.
        with suppress(FileNotFoundError), _translated():
            obstore.get(self._store, "probe")


def _client_options() -> "ClientConfig":
    """Once it is given any of these, obstore reads none of them from the environment."""
    endpoints = {name: os.environ[name] for name in _ENDPOINT_VARIABLES if name in os.environ}
    for name, endpoint in endpoints.items():
        if not re.fullmatch(r"https?://\S+", endpoint):  # obstore would panic at the first call
            raise InvalidArgument(f"{name} must be a URL such as https://HOST:PORT, not {endpoint!r}")
    options: ClientConfig = {
        "allow_http": any(endpoint.startswith("http://") for endpoint in endpoints.values()),
        # The default of 30 s covers a whole download, which a large table would exceed.
        "timeout": timedelta(hours=1),
        "read_timeout": timedelta(seconds=30),
    }
    if authorities := os.environ.get("AWS_CA_BUNDLE"):
        options["root_certificate"] = Path(authorities).read_bytes()
    return options


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        # obstore raises this for every 404. One from a lost bucket or a gateway must not pass for lost data.
        if "NoSuchKey" in str(error):
            raise
        raise Unavailable("the blob store's bucket cannot be found") from error
    except (PermissionDeniedError, UnauthenticatedError) as error:
        raise Unavailable("the blob store refuses the server's credentials") from error
    except BaseError as error:
        raise Unavailable("the blob store cannot be reached; try again") from error
