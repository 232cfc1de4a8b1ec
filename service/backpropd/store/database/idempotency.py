"""Idempotency keys: a call with a `request_id` takes effect once, however often it is retried."""

import hashlib
import time
from collections.abc import Callable

import sqlalchemy as sa

from backpropd.config.names import DEFAULT_PROJECT
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import requests

_REMEMBERED_SECONDS = 7 * 24 * 3600


class IdempotencyKeys:
    def __init__(self, database: Database, project: str, kind: str) -> None:
        self._database = database
        # The default project's keys hold no project, so a retry that spans an upgrade still finds its key.
        self._prefix = kind if project == DEFAULT_PROJECT else f"{project}/{kind}"

    def result(self, request_id: str) -> str | None:
        """The name of the resource that an earlier call with this id created, if there was one."""
        if not request_id:
            return None
        with self._database.read() as connection:
            return self._result(connection, request_id)

    def once(self, request_id: str, act: Callable[[sa.Connection], str], *, essential: bool = False) -> str:
        """Run `act` in a transaction and return its result, or return an earlier call's."""
        try:
            with self._database.write(essential=essential) as connection:
                if not request_id:
                    return act(connection)
                if earlier := self._result(connection, request_id):
                    return earlier
                # Insert before acting. On PostgreSQL, a concurrent duplicate then blocks here and fails.
                key = self._key(request_id)
                connection.execute(sa.insert(requests), {"key": key, "result": "", "time": time.time()})
                result = act(connection)
                connection.execute(sa.update(requests).where(requests.c.key == key).values(result=result))
                return result
        except sa.exc.IntegrityError:
            if earlier := self.result(request_id):
                return earlier
            raise

    def _result(self, connection: sa.Connection, request_id: str) -> str | None:
        query = sa.select(requests.c.result).where(requests.c.key == self._key(request_id))
        result: str | None = connection.scalar(query)
        return result

    def _key(self, request_id: str) -> str:
        return hashlib.sha256(f"{self._prefix}:{request_id}".encode()).hexdigest()[:32]


def forget_old_requests(database: Database) -> None:
    with database.write(synced=False) as connection:
        connection.execute(sa.delete(requests).where(requests.c.time < time.time() - _REMEMBERED_SECONDS))
