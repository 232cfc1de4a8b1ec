"""Keyset pagination, newest first. A token is the last row's sort key, so new rows never shift a page."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

import sqlalchemy as sa

from backprop.errors import InvalidArgument

Query = sa.Select[*tuple[Any, ...]]

_DEFAULT_PAGE_SIZE = 50
_MAX_PAGE_SIZE = 1000


class PageRequest(Protocol):
    page_size: int
    page_token: str


def read_page(
    connection: sa.Connection, query: Query, order: sa.Column[Any], request: PageRequest, **equal: object
) -> tuple[Sequence[sa.Row[*tuple[Any, ...]]], str]:
    """The page's rows and the next page's token. `equal` gives values for columns of `order`'s table."""
    if request.page_size < 0:
        raise InvalidArgument("page_size cannot be negative", "page_size")
    size = min(request.page_size or _DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE)
    values = {**equal, "count": size + 1}
    if request.page_token:
        if not re.fullmatch(r"[0-9]{1,18}", request.page_token):
            raise InvalidArgument("page_token is not one that a list returned", "page_token")
        values["before"] = int(request.page_token)
    rows = connection.execute(_paged(query, order, tuple(equal), bool(request.page_token)), values).all()
    next_token = str(rows[size - 1].sort_key) if len(rows) > size else ""
    return rows[:size], next_token


@lru_cache(64)
def _paged(query: Query, order: sa.Column[Any], filtered: Sequence[str], has_token: bool) -> Query:
    """Building a statement takes a fifth of a short list's time, so pass the same `query` each time."""
    query = query.where(*(order.table.c[column] == sa.bindparam(column) for column in filtered))
    if has_token:
        query = query.where(order < sa.bindparam("before", type_=sa.BigInteger))
    return query.add_columns(order.label("sort_key")).order_by(order.desc()).limit(sa.bindparam("count"))
