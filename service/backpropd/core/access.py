"""Who may do what: bearer tokens, each with a role in one project or in all."""

import hashlib
import os
import re
import secrets
import time
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import structlog

from backprop.errors import FailedPrecondition, PermissionDenied, Unauthenticated
from backpropd.config.names import DEFAULT_PROJECT, NAME_PATTERN, checked

# The project stands beside the role, so a release that knows no projects skips the line and grants nothing.
_ENTRY = re.compile(
    rf"(?P<role>predict|train|admin)(@(?P<project>{NAME_PATTERN}))?"
    r"\s+sha256:(?P<digest>[0-9a-f]{64})(?P<name>\s.*)?"
)
_TOKEN = re.compile(r"bp_[\w-]{43}")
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
    name: str = ""  # for the audit log
    project: str = ""  # empty if the token is for the whole server

    def project_for(self, named: str) -> str:
        """The project of a call that names this one, or none. Raises PermissionDenied or InvalidArgument."""
        if not named:
            return self.project or DEFAULT_PROJECT
        if self.project and named != self.project:
            raise PermissionDenied(f"the token is for the project {self.project!r} alone", "project")
        return checked(named, "project")

    def require_whole_server(self) -> None:
        if self.project:
            raise PermissionDenied(
                f"this needs a token for the whole server, and this one is for the project {self.project!r}"
            )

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
_LOCAL_ADMIN = Caller(Role.ADMIN, "", "anonymous")


def add_token(file: Path, role: Role, name: str, project: str | None = None) -> str:
    """Make a token. The file keeps only its hash."""
    token = f"bp_{secrets.token_urlsafe(32)}"
    rights = role.name.lower() if project is None else f"{role.name.lower()}@{checked(project, 'project')}"
    line = f"{rights} sha256:{digest_of(token)} {' '.join(name.split())}".rstrip()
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
        self._callers: dict[str, Caller] = {}
        self._read_at = 0.0
        if file is not None:
            self._reload(file)
            if not self._callers:
                raise FailedPrecondition(f"{file} holds no token; make one with `backpropd token`")

    def identify(self, token: str) -> Caller:
        if self._file is None:
            return _LOCAL_ADMIN
        self._reload_if_due()
        digest = digest_of(token)
        # The time that this takes can tell of hashes only, from which no token follows.
        return self._callers.get(digest) or Caller(Role.ANYONE, digest[:16] if token else "")

    def digests(self) -> list[str]:
        """The hash of each valid token."""
        self._reload_if_due()
        return list(self._callers)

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
        callers: dict[str, Caller] = {}
        log = structlog.get_logger()
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            if entry := _ENTRY.fullmatch(line):
                caller = _caller_of(entry)
                if caller.role > callers.get(entry["digest"], STRANGER).role:
                    callers[entry["digest"]] = caller
            elif line and not line.startswith("#"):
                log.warning("ignoring a line that is not `ROLE[@PROJECT] sha256:HASH`", line=number)
        self._callers = callers
        log.info("tokens loaded", file=str(file), count=len(callers))


def _caller_of(entry: re.Match[str]) -> Caller:
    digest = entry["digest"]
    # A name that holds a token, as a reminder in the file might, must not carry it into the audit log.
    name = _TOKEN.sub("bp_…", (entry["name"] or "").strip()) or f"sha256:{digest[:8]}"
    return Caller(Role[entry["role"].upper()], digest[:16], name, entry["project"] or "")


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
