"""What the service remembers: records in SQL, and tensors in a folder or a bucket.

A write is on disk when its method returns. A blob is synced before the row that names it is committed, so a
crash can leave a blob without a row, which is collected, but never a row without its blob.
"""

from backpropd.store.store import Store

__all__ = ["Store"]
