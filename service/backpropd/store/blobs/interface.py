"""The interface that a local folder and an S3 bucket both implement."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol


class Blobs(Protocol):
    """Files by key. The store generates the keys; they never come from a user."""

    def add(self, key: str, file: Path) -> None:
        """Store the file durably. The file may be moved instead of copied."""

    def fetch(self, key: str) -> AbstractContextManager[Path]:
        """A local file to read. Raises FileNotFoundError."""

    def delete(self, key: str) -> None:
        """Deleting a missing key does nothing."""

    def check(self) -> None:
        """Raises Unavailable if blobs cannot be reached."""

    def check_permissions(self) -> None:
        """Raises FailedPrecondition unless blobs may be added and deleted."""
