"""Blobs in S3. The endpoint, region and credentials come from the usual AWS_* variables."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from backprop.errors import Unavailable


class Bucket:
    def __init__(self, url: str, scratch: Path) -> None:
        self._scratch = scratch
        self._store = S3Store.from_url(
            url,
            # The default of 30 s covers a whole download, which a large table would exceed.
            client_options={"timeout": timedelta(hours=1), "read_timeout": timedelta(seconds=30)},
            # The default is three minutes; callers and the job runner retry by themselves.
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
        )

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
        with _translated():
            obstore.delete(self._store, key)

    def check(self) -> None:
        with _translated():
            obstore.list_with_delimiter(self._store, "probe")


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise Unavailable("the blob store cannot be reached; try again") from error
