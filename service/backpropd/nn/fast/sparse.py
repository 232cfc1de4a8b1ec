"""The few rows of a large table that one batch reads or looks up."""

from backpropd.nn.fast.jit import Matrix, Vector, kernel, prefetch, short_loops

_CACHED_VALUES = 2**14


@kernel
def list_touched(codes: Matrix, rows: Vector, touched: Vector, is_touched: Vector) -> int:
    """List each table row that these rows look up, once. Returns how many there are."""
    short_loops()
    count = 0
    for i in range(len(rows)):
        for column in range(codes.shape[1]):
            code = codes[rows[i], column]
            if code >= 0 and not is_touched[code]:
                is_touched[code] = True
                touched[count] = code
                count += 1
    for i in range(count):
        is_touched[touched[i]] = False
    return count


@kernel
def prefetch_rows(table: Matrix, codes: Matrix, rows: Vector) -> None:
    """A large table lies outside the cache. Asked for together, its rows arrive together."""
    short_loops()
    for i in range(len(rows)):
        for column in range(codes.shape[1]):
            prefetch(table[max(codes[rows[i], column], 0)])


@kernel
def prefetch_batch(table: Matrix, rows: Vector) -> None:
    """The same for a table's own rows, which shuffling has scattered."""
    short_loops()
    if table.size > _CACHED_VALUES:
        for i in range(len(rows)):
            prefetch(table[rows[i]])
