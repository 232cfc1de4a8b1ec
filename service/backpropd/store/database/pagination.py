"""Keyset pagination, newest first. A token is the last row's sort key, so new rows never shift a page."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

import sqlalchemy as sa

from backprop.errors import InvalidArgument

_DEFAULT_PAGE_SIZE = 50
_MAX_PAGE_SIZE = 1000


class PageRequest(Protocol):
    page_size: int
    page_token: str


def read_page(
    connection: sa.Connection, query: sa.Select[*tuple[Any, ...]], order: sa.Column[Any], request: PageRequest
) -> tuple[Sequence[sa.Row[*tuple[Any, ...]]], str]:
    """The page's rows and the next page's token."""
    if request.page_size < 0:
        raise InvalidArgument("page_size cannot be negative", "page_size")
    if request.page_token:
        if not re.fullmatch(r"[0-9]{1,18}", request.page_token):
            raise InvalidArgument("page_token is not one that a list returned", "page_token")
        query = query.where(order < sa.literal(int(request.page_token), sa.BigInteger))
    size = min(request.page_size or _DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE)
    query = query.add_columns(order.label("sort_key")).order_by(order.desc()).limit(size + 1)
    rows = connection.execute(query).all()
    next_token = str(rows[size - 1].sort_key) if len(rows) > size else ""
    return rows[:size], next_token
