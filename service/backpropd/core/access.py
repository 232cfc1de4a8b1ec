"""Who may do what: bearer tokens, each with a role."""

import hashlib
import hmac
import os
import re
import secrets
import time
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import structlog

from backprop.errors import FailedPrecondition, PermissionDenied, Unauthenticated

_ENTRY = re.compile(r"(predict|train|admin)\s+sha256:([0-9a-f]{64})(\s.*)?")
_RELOAD_SECONDS = 0.5


class Role(IntEnum):
    """Each role includes the rights of those before it."""

    ANYONE = 0
    PREDICT = 1
    TRAIN = 2
    ADMIN = 3


class Caller(NamedTuple):
    role: Role
    id: str  # the same for all calls with one token, and safe to store; empty without a token

    def require(self, needed: Role) -> None:
        """Raises Unauthenticated or PermissionDenied."""
        if self.role >= needed:
            return
        if self.role != Role.ANYONE:
            raise PermissionDenied(
                f"this needs the role {needed.name.lower()}, and the token has {self.role.name.lower()}"
            )
        if self.id:
            raise Unauthenticated("the token is not known to this server")
        raise Unauthenticated(
            "this server needs a token: set BACKPROP_TOKEN, or send `authorization: Bearer TOKEN`"
        )


STRANGER = Caller(Role.ANYONE, "")
_LOCAL_ADMIN = Caller(Role.ADMIN, "")


def add_token(file: Path, role: Role, comment: str) -> str:
    """Make a token. The file keeps only its hash."""
    token = f"bp_{secrets.token_urlsafe(32)}"
    line = f"{role.name.lower()} sha256:{digest_of(token)} {' '.join(comment.split())}".rstrip()
    with open(file, "a+", opener=lambda path, flags: os.open(path, flags, 0o600), encoding="utf-8") as tokens:
        tokens.seek(0)
        if tokens.read()[-1:] not in ("", "\n"):
            line = f"\n{line}"
        tokens.write(f"{line}\n")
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

    def identify(self, token: str) -> Caller:
        if self._file is None:
            return _LOCAL_ADMIN
        self._reload_if_due()
        digest = digest_of(token)
        roles = (role for known, role in self._roles if hmac.compare_digest(known, digest))
        return Caller(max(roles, default=Role.ANYONE), digest[:16] if token else "")

    def digests(self) -> list[str]:
        """The hash of each valid token."""
        self._reload_if_due()
        return [digest for digest, _ in self._roles]

    def _reload_if_due(self) -> None:
        if self._file and time.monotonic() - self._read_at > _RELOAD_SECONDS:
            self._reload(self._file)

    def _reload(self, file: Path) -> None:
        """A file that cannot be read counts as empty, so it lets nobody in."""
        self._read_at = time.monotonic()
        try:
            text = file.read_text("utf-8-sig", errors="replace")
        except OSError:
            text = ""
        if text == self._text:
            return
        self._text = text
        self._roles = []
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            if entry := _ENTRY.fullmatch(line):
                self._roles.append((entry[2], Role[entry[1].upper()]))
            elif line and not line.startswith("#"):
                structlog.get_logger().warning("ignoring a line that is not `ROLE sha256:HASH`", line=number)
        structlog.get_logger().info("tokens loaded", file=str(file), count=len(self._roles))


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
