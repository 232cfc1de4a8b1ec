"""Inputs that are looked up in a learnt table, each forward beside its backward.

A one-hot input times a weight matrix is one row of that matrix, so a category costs the same however many
others there are. A number has a piecewise-linear embedding: a line through learnt values at fixed knots. The
first of a column's rows is the value of a missing number, which lies at position -1.
"""

from backpropd.nn.fast.jit import Matrix, Vector, kernel, short_loops, view
from backpropd.nn.fast.matmul import add_scaled


@kernel
def look_up(table: Matrix, codes: Matrix, rows: Vector, out: Matrix, start: int, stride: int) -> None:
    """out += table[code], for each column: side by side from `start`, or summed if `stride` is 0."""
    shape = table.shape[1:]
    for i in range(len(rows)):
        for column in range(codes.shape[1]):
            code = codes[rows[i], column]
            place = i * out.shape[1] + start + column * stride
            if code >= 0:
                add_scaled(view(out, place, shape), table[code], 1)


@kernel
def look_up_backward(
    gradient: Matrix, codes: Matrix, rows: Vector, error: Matrix, start: int, stride: int
) -> None:
    """dL/d table[code] += the error where that row went."""
    shape = gradient.shape[1:]
    for i in range(len(rows)):
        for column in range(codes.shape[1]):
            code = codes[rows[i], column]
            place = i * error.shape[1] + start + column * stride
            if code >= 0:
                add_scaled(gradient[code], view(error, place, shape), 1)


@kernel
def interpolate(knot_values: Matrix, starts: Vector, positions: Matrix, rows: Vector, out: Matrix) -> None:
    """At position k + f, add (1 - f)·value[k] + f·value[k + 1] to the last columns of `out`."""
    width = knot_values.shape[1]
    count = positions.shape[1]
    one = out.dtype.type(1)
    for i in range(len(rows)):
        places = positions[rows[i]]
        for column in range(count):
            knot = min(int(places[column]), starts[column + 1] - starts[column] - 3)
            f = places[column] - out.dtype.type(knot)
            below = (starts[column] + 1 + knot) * width
            value = view(out, (i + 1) * out.shape[1] - (count - column) * width, (width,))
            add_scaled(value, view(knot_values, below, (width,)), one - f)
            add_scaled(value, view(knot_values, below + width, (width,)), f)


@kernel
def interpolate_backward(
    gradient: Matrix, starts: Vector, positions: Matrix, rows: Vector, error: Matrix
) -> None:
    """The error goes to the two knots, with the same weights as in the forward pass."""
    width = gradient.shape[1]
    count = positions.shape[1]
    one = error.dtype.type(1)
    for i in range(len(rows)):
        places = positions[rows[i]]
        for column in range(count):
            knot = min(int(places[column]), starts[column + 1] - starts[column] - 3)
            f = places[column] - error.dtype.type(knot)
            below = (starts[column] + 1 + knot) * width
            share = view(error, (i + 1) * error.shape[1] - (count - column) * width, (width,))
            add_scaled(view(gradient, below, (width,)), share, one - f)
            add_scaled(view(gradient, below + width, (width,)), share, f)


@kernel
def accumulate_knot_values(increments: Matrix, starts: Vector, knot_values: Matrix) -> None:
    """value[k] = gain · (Σ increment[1..k] - the mean of those sums). The gain takes increment[0]'s place.

    Training moves increments and not values, so a row affects every knot above its own and the embedding
    stays smooth. The gain scales a whole column at once.
    """
    short_loops()
    for column in range(len(starts) - 1):
        shape = (starts[column + 1] - starts[column], knot_values.shape[1])
        increment = view(increments, starts[column] * shape[1], shape)
        value = view(knot_values, starts[column] * shape[1], shape)
        for j in range(shape[1]):
            height = total = value[1, j] = knot_values.dtype.type(0)
            for k in range(2, shape[0]):
                height += increment[k, j]
                total += height
                value[k, j] = height
            gain = increment[1, j]
            mean = total / knot_values.dtype.type(shape[0] - 1)
            for k in range(1, shape[0]):
                value[k, j] = gain * (value[k, j] - mean)
            value[0, j] = increment[0, j]


@kernel
def accumulate_knot_values_backward(
    increments: Matrix, starts: Vector, errors: Matrix, gradient: Matrix
) -> None:
    """From dL/d value to dL/d increment and dL/d gain. An increment moves later values and the mean."""
    short_loops()
    for column in range(len(starts) - 1):
        shape = (starts[column + 1] - starts[column], increments.shape[1])
        start = starts[column] * increments.shape[1]
        increment = view(increments, start, shape)
        error = view(errors, start, shape)
        out = view(gradient, start, shape)
        for j in range(shape[1]):
            later = total = d_gain = increments.dtype.type(0)
            for k in range(1, shape[0]):
                total += error[k, j]
            gain = increment[1, j]
            mean = total / increments.dtype.type(shape[0] - 1)
            for k in range(shape[0] - 1, 1, -1):
                later += error[k, j] - mean
                d_gain += later * increment[k, j]
                out[k, j] = later * gain
            out[0, j] = error[0, j]
            out[1, j] = d_gain
