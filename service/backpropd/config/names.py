"""The names of things, and references to model versions."""

import base64
import re
import secrets
from typing import NamedTuple

from backprop.errors import InvalidArgument

DEFAULT_PROJECT = "default"
LATEST = "latest"
PROD = "prod"
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}"

_NAME = re.compile(NAME_PATTERN)
_NUMBER = re.compile(r"[0-9]{1,9}")


class Reference(NamedTuple):
    """`churn@3` has a number, `churn@prod` an alias, and `churn` neither."""

    model: str
    number: int | None = None
    alias: str = ""


def new_name(prefix: str) -> str:
    return f"{prefix}-{base64.b32encode(secrets.token_bytes(8))[:12].decode().lower()}"


def checked(name: str, field: str) -> str:
    if not name:
        raise InvalidArgument(f"{field} is required", field)
    if not _NAME.fullmatch(name):
        rule = "up to 63 letters, digits, '-', '_' and '.', starting with a letter or digit"
        raise InvalidArgument(f"{field} {name[:80]!r} is not a valid name: use {rule}", field)
    return name


def checked_alias(alias: str) -> str:
    if alias.isdigit() or alias == LATEST:
        raise InvalidArgument(f"{alias[:80]!r} cannot be an alias, since it already means a version", "alias")
    return checked(alias or PROD, "alias")


def parse_reference(text: str, field: str) -> Reference:
    model, at, selector = text.partition("@")
    checked(model, field)
    if not at:
        return Reference(model)
    if _NUMBER.fullmatch(selector):
        return Reference(model, int(selector))
    if not _NAME.fullmatch(selector):
        raise InvalidArgument(f"{text[:160]!r} needs a version number or an alias after the @", field)
    return Reference(model, alias=selector)


def parse_checkpoint(text: str, field: str) -> tuple[str, int]:
    job, _, number = text.partition("/")
    if not _NUMBER.fullmatch(number):
        raise InvalidArgument(f"{text[:80]!r} is not a checkpoint's name, such as job-3k9x0q2mfa7c/2", field)
    return checked(job, field), int(number)


def is_checkpoint(start_from: str) -> bool:
    return "/" in start_from
