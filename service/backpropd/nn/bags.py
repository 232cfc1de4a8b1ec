"""Texts as bags of terms: the weighted sum of a table's rows, and how those rows learn.

A row's first values join the first layer's inputs. The rest go straight to the output layer's net input, as
in a linear model. Terms learn by AdaGrad, whatever the layers' optimizer: a common term soon takes small
steps while a rare one still learns, and a step costs only the terms that it saw.
"""

import numpy as np

from backpropd.nn.fast.jit import Matrix, Vector, clear, inlined, kernel, short_loops, view
from backpropd.nn.fast.matmul import add_scaled
from backpropd.nn.network import Bags
from backpropd.nn.randomness import Dropout, draw

DAMPING = 0.1  # keeps a term's first steps in proportion to its gradient


@kernel
def sum_bags(table: Matrix, bags: Bags, rows: Vector, dropout: Dropout, sums: Matrix) -> None:
    """sums = Σ weight · table[term], over all of a row's texts, but for the terms that are dropped."""
    short_loops()
    for i in range(len(rows)):
        clear(sums[i])
        for column in range(bags.of_rows.shape[1]):
            bag, own = bags.of_rows[rows[i], column], draw(~dropout.key, i)
            for place in range(bags.starts[bag], bags.starts[bag + 1]):
                if _kept(own, place, dropout.term_rate):
                    add_scaled(
                        sums[i], table[bags.terms[place]], bags.weights[place] * (1 / (1 - dropout.term_rate))
                    )


@kernel
def descend_bags(
    table: Matrix,
    squares: Matrix,
    bags: Bags,
    rows: Vector,
    dropout: Dropout,
    errors: Matrix,
    rates: Vector,
) -> None:
    """dL/d table[term] = weight · dL/d sums. Each is applied at once, and its square added to `squares`."""
    short_loops()
    for i in range(len(rows)):
        for column in range(bags.of_rows.shape[1]):
            bag, own = bags.of_rows[rows[i], column], draw(~dropout.key, i)
            for place in range(bags.starts[bag], bags.starts[bag + 1]):
                if _kept(own, place, dropout.term_rate):
                    term, weight = bags.terms[place], bags.weights[place] * (1 / (1 - dropout.term_rate))
                    _adagrad(table[term], squares[term], errors[i], table.dtype.type(weight), rates)


@kernel
def _adagrad(values: Vector, squares: Vector, errors: Vector, weight: float, rates: Vector) -> None:
    for j in range(len(values)):
        gradient = weight * errors[j]
        squares[j] += gradient * gradient
        values[j] -= rates[j] * gradient / (np.sqrt(squares[j]) + values.dtype.type(DAMPING))


@inlined
def _kept(key: np.uint64, place: int, dropout: float) -> bool:
    return bool(draw(key, place) >> np.uint64(32) >= np.uint64(dropout * 2**32))


@kernel
def add_columns(source: Matrix, first: int, out: Matrix, start: int, count: int) -> None:
    """out[:, start : start + count] += source[:, first : first + count]."""
    short_loops()
    for i in range(len(source)):
        add_scaled(view(out[i], start, (count,)), view(source[i], first, (count,)), 1)
