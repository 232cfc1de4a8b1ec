"""Who may do what: bearer tokens, each with a role."""

import hashlib
import hmac
import os
import re
import secrets
import time
from enum import IntEnum
from pathlib import Path

import structlog

from backprop.errors import FailedPrecondition, PermissionDenied, Unauthenticated

_LINE = re.compile(r"(predict|train|admin)\s+sha256:([0-9a-f]{64})(\s.*)?")
_RELOAD_SECONDS = 0.5


class Role(IntEnum):
    """Each may do all that the ones before it may."""

    ANYONE = 0
    PREDICT = 1
    TRAIN = 2
    ADMIN = 3


def add_token(file: Path, role: Role, comment: str) -> str:
    """Make a token. The file keeps only its hash."""
    token = f"bp_{secrets.token_urlsafe(32)}"
    line = f"{role.name.lower()} sha256:{digest_of(token)} {' '.join(comment.split())}".rstrip()
    with open(file, "a+", opener=lambda path, flags: os.open(path, flags, 0o600), encoding="utf-8") as tokens:
        tokens.seek(0)
        unended = tokens.read()[-1:] not in ("", "\n")
        tokens.write("\n" * unended + line + "\n")
    return token


class Access:
    """Without a tokens file everyone is an admin, which the settings allow on loopback only."""

    def __init__(self, file: Path | None) -> None:
        self.open = file is None
        self._file = file
        self._text: str | None = None
        self._roles: list[tuple[str, Role]] = []
        self._read_at = 0.0
        if file is not None:
            self._reload(file)
            if not self._roles:
                raise FailedPrecondition(f"{file} holds no token; make one with `backpropd token`")

    def role_of(self, token: str) -> Role:
        if self._file is None:
            return Role.ADMIN
        self._reload_if_due()
        digest = digest_of(token)
        return max(
            (role for known, role in self._roles if hmac.compare_digest(known, digest)), default=Role.ANYONE
        )

    def require(self, needed: Role, token: str) -> None:
        """Raises Unauthenticated or PermissionDenied."""
        role = self.role_of(token)
        if role >= needed:
            return
        if role == Role.ANYONE:
            missing = "this server needs a token: set BACKPROP_TOKEN, or send `authorization: Bearer TOKEN`"
            raise Unauthenticated("the token is not known to this server" if token else missing)
        raise PermissionDenied(
            f"this needs the role {needed.name.lower()}, and the token has {role.name.lower()}"
        )

    def caller_of(self, token: str) -> str:
        """The same for all calls with one token, and safe to store."""
        return "" if self.open else digest_of(token)[:16]

    def digests(self) -> list[str]:
        """The hash of each valid token."""
        self._reload_if_due()
        return [digest for digest, _ in self._roles]

    def _reload_if_due(self) -> None:
        if self._file and time.monotonic() - self._read_at > _RELOAD_SECONDS:
            self._reload(self._file)

    def _reload(self, file: Path) -> None:
        """What cannot be read lets nobody in."""
        self._read_at = time.monotonic()
        try:
            text = file.read_text("utf-8-sig", errors="replace")
        except OSError:
            text = ""
        if text == self._text:
            return
        self._text, self._roles = text, []
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            if entry := _LINE.fullmatch(line):
                self._roles.append((entry[2], Role[entry[1].upper()]))
            elif line and not line.startswith("#"):
                structlog.get_logger().warning("ignoring a line that is not `ROLE sha256:HASH`", line=number)
        structlog.get_logger().info("tokens loaded", file=str(file), count=len(self._roles))


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
