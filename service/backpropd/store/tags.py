"""Tags as a column that lists can filter by. The tags themselves are in the record."""

import hashlib
from collections.abc import Mapping

import sqlalchemy as sa

from backpropd.store.database.pagination import Query


def tags_column(tags: Mapping[str, str]) -> str:
    return " ".join(_digest(key, value) for key, value in sorted(tags.items()))


def has_tags(table: sa.Table, tags: Mapping[str, str]) -> sa.ColumnElement[bool]:
    return sa.and_(*(table.c.tags.contains(_digest(key, value)) for key, value in tags.items()))


def tagged(query: Query, table: sa.Table, tags: Mapping[str, str]) -> Query:
    """Only the rows that have all of these tags."""
    return query.where(has_tags(table, tags)) if tags else query


def _digest(key: str, value: str) -> str:
    """LIKE would read a text's wildcards, and on SQLite ignore its case."""
    return hashlib.sha256(repr((key, value)).encode()).hexdigest()[:24]
