"""The prediction log: recording rows, joining them with their outcomes, and what is made of the two.

Arrow is slow to import, so only `model_log.py` and what it imports use it, and they are loaded on first use.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from backpropd.store import Scope, Store

if TYPE_CHECKING:
    from backpropd.core.log.model_log import ModelLog


@contextmanager
def open_log(store: Store, scope: Scope, model: str) -> Iterator["ModelLog"]:
    """Raises NotFound if there is no such model, and FailedPrecondition if it has no log."""
    import pyarrow

    from backpropd.core.log.model_log import ModelLog

    try:
        yield ModelLog(store.within(scope), model)
    finally:
        pyarrow.default_memory_pool().release_unused()  # or each thread would keep the most that it has used
