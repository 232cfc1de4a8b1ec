"""Embedding bags: a text is the weighted sum of its terms' rows in a table.

A row's first values join the first layer's inputs. The rest go straight to the output layer's net input, as
in a linear model. Terms learn by AdaGrad, whatever the layers' optimizer: a common term soon takes small
steps while a rare one still learns, and a step costs only the terms that it saw.
"""

import numpy as np

from backpropd.nn.fast.jit import Matrix, Vector, clear, inlined, kernel, short_loops, view
from backpropd.nn.fast.matmul import adagrad, add_scaled
from backpropd.nn.network import Bags
from backpropd.nn.randomness import Dropout, random_bits

DAMPING = 0.1  # keeps a term's first steps in proportion to its gradient


@kernel
def sum_bags(table: Matrix, bags: Bags, rows: Vector, dropout: Dropout, kept: Vector, sums: Matrix) -> None:
    """sums = Σ weight · table[term], over all of a row's texts, but for the terms that are dropped."""
    short_loops()
    scale = 1 / (1 - dropout.term_rate)
    for i in range(len(rows)):
        clear(sums[i])
        for column in range(bags.of_rows.shape[1]):
            bag = bags.of_rows[rows[i], column]
            for first in range(bags.starts[bag], bags.starts[bag + 1], len(kept)):
                for k in range(_list_kept(first, bags.starts[bag + 1], dropout, i, kept)):
                    add_scaled(sums[i], table[bags.terms[kept[k]]], bags.weights[kept[k]] * scale)


@kernel
def descend_bags(
    table: Matrix,
    squares: Matrix,
    bags: Bags,
    rows: Vector,
    dropout: Dropout,
    kept: Vector,
    errors: Matrix,
    rates: Vector,
) -> None:
    """dL/d table[term] = weight · dL/d sums. Each is applied at once, and its square added to `squares`."""
    short_loops()
    scale = 1 / (1 - dropout.term_rate)
    for i in range(len(rows)):
        for column in range(bags.of_rows.shape[1]):
            bag = bags.of_rows[rows[i], column]
            for first in range(bags.starts[bag], bags.starts[bag + 1], len(kept)):
                for k in range(_list_kept(first, bags.starts[bag + 1], dropout, i, kept)):
                    term = bags.terms[kept[k]]
                    weight = table.dtype.type(bags.weights[kept[k]] * scale)
                    adagrad(table[term], squares[term], errors[i], weight, rates, DAMPING)


@inlined
def _list_kept(first: int, end: int, dropout: Dropout, row: int, kept: Vector) -> int:
    """List the next positions that dropout keeps. It has no branch, so that their rows load in parallel."""
    key = random_bits(~dropout.key, row)
    threshold = np.uint64(dropout.term_rate * 2**32)
    count = 0
    for place in range(first, min(end, first + len(kept))):
        kept[count] = place
        count += int(random_bits(key, place) >> np.uint64(32) >= threshold)
    return count


@kernel
def add_columns(source: Matrix, first: int, out: Matrix, start: int, count: int) -> None:
    """out[:, start : start + count] += source[:, first : first + count]."""
    short_loops()
    for i in range(len(source)):
        add_scaled(view(out[i], start, (count,)), view(source[i], first, (count,)), 1)
