"""Inputs that are looked up in a learnt table, each forward beside its backward.

A one-hot input times a weight matrix is one row of that matrix, so a category costs the same however many
others there are. A number has a piecewise-linear embedding, or curve: a line through learnt values at fixed
knots. A curve's first row is the value of a missing number, which lies at position -1.
"""

from backpropd.nn.fast.jit import Matrix, Vector, kernel, short_loops, view
from backpropd.nn.fast.matmul import add_scaled


@kernel
def look_up(table: Matrix, codes: Matrix, rows: Vector, out: Matrix, start: int, stride: int) -> None:
    """out += table[code], for each column: side by side from `start`, or summed if `stride` is 0."""
    shape = table.shape[1:]
    for i in range(len(rows)):
        for column in range(codes.shape[1]):
            code, place = codes[rows[i], column], i * out.shape[1] + start + column * stride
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
            code, place = codes[rows[i], column], i * error.shape[1] + start + column * stride
            if code >= 0:
                add_scaled(gradient[code], view(error, place, shape), 1)


@kernel
def interpolate(curves: Matrix, starts: Vector, positions: Matrix, rows: Vector, out: Matrix) -> None:
    """At position k + f, a curve is (1 - f)·value[k] + f·value[k + 1]. It is added at the end of `out`."""
    width, count, one = curves.shape[1], positions.shape[1], out.dtype.type(1)
    for i in range(len(rows)):
        places = positions[rows[i]]
        for curve in range(count):
            knot = min(int(places[curve]), starts[curve + 1] - starts[curve] - 3)
            f, below = places[curve] - out.dtype.type(knot), (starts[curve] + 1 + knot) * width
            value = view(out, (i + 1) * out.shape[1] - (count - curve) * width, (width,))
            add_scaled(value, view(curves, below, (width,)), one - f)
            add_scaled(value, view(curves, below + width, (width,)), f)


@kernel
def interpolate_backward(
    gradient: Matrix, starts: Vector, positions: Matrix, rows: Vector, error: Matrix
) -> None:
    """The two knots share the error as they shared the value."""
    width, count, one = gradient.shape[1], positions.shape[1], error.dtype.type(1)
    for i in range(len(rows)):
        places = positions[rows[i]]
        for curve in range(count):
            knot = min(int(places[curve]), starts[curve + 1] - starts[curve] - 3)
            f, below = places[curve] - error.dtype.type(knot), (starts[curve] + 1 + knot) * width
            share = view(error, (i + 1) * error.shape[1] - (count - curve) * width, (width,))
            add_scaled(view(gradient, below, (width,)), share, one - f)
            add_scaled(view(gradient, below + width, (width,)), share, f)


@kernel
def draw_curves(rises: Matrix, starts: Vector, curves: Matrix) -> None:
    """value[k] = gain · (Σ rise[1..k] - the mean of those sums). The gain lies where rise[0] would.

    Training moves rises, not values, so that a row teaches every knot beyond its own and curves stay smooth.
    The gain lets it turn a whole column up or down at once.
    """
    short_loops()
    for curve in range(len(starts) - 1):
        shape = (starts[curve + 1] - starts[curve], curves.shape[1])
        rise, value = (
            view(rises, starts[curve] * shape[1], shape),
            view(curves, starts[curve] * shape[1], shape),
        )
        for j in range(shape[1]):
            height = total = value[1, j] = curves.dtype.type(0)
            for k in range(2, shape[0]):
                height += rise[k, j]
                total += height
                value[k, j] = height
            gain, mean = rise[1, j], total / curves.dtype.type(shape[0] - 1)
            for k in range(1, shape[0]):
                value[k, j] = gain * (value[k, j] - mean)
            value[0, j] = rise[0, j]


@kernel
def draw_curves_backward(rises: Matrix, starts: Vector, errors: Matrix, gradient: Matrix) -> None:
    """From `errors`, dL/d value, to dL/d rise and dL/d gain. A rise moves every later value, and the mean."""
    short_loops()
    for curve in range(len(starts) - 1):
        shape, start = (starts[curve + 1] - starts[curve], rises.shape[1]), starts[curve] * rises.shape[1]
        rise, error, out = view(rises, start, shape), view(errors, start, shape), view(gradient, start, shape)
        for j in range(shape[1]):
            later = total = d_gain = rises.dtype.type(0)
            for k in range(1, shape[0]):
                total += error[k, j]
            gain, mean = rise[1, j], total / rises.dtype.type(shape[0] - 1)
            for k in range(shape[0] - 1, 1, -1):
                later += error[k, j] - mean
                d_gain += later * rise[k, j]
                out[k, j] = later * gain
            out[0, j], out[1, j] = error[0, j], d_gain
