"""Inputs that are looked up in a learnt table, each forward beside its backward.

A one-hot input times a weight matrix is one row of that matrix, so a category costs the same however many
others there are. A number is embedded by a curve: a line through learnt values at fixed knots.
"""

from backpropd.nn.compiler import Matrix, Vector, kernel, view


@kernel
def look_up(table: Matrix, codes: Matrix, rows: Vector, out: Matrix, start: int, stride: int) -> None:
    """out += table[code], for each column: side by side from `start`, or summed if `stride` is 0."""
    width = table.shape[1]
    for i in range(len(rows)):
        for column in range(codes.shape[1]):
            code = codes[rows[i], column]
            if code >= 0:
                source = view(table, code * width, (width,))
                place = view(out, i * out.shape[1] + start + column * stride, (width,))
                for j in range(width):
                    place[j] += source[j]


@kernel
def look_up_backward(
    gradient: Matrix, codes: Matrix, rows: Vector, error: Matrix, start: int, stride: int
) -> None:
    """dL/d table[code] += the error where that row went."""
    width = gradient.shape[1]
    for i in range(len(rows)):
        for column in range(codes.shape[1]):
            code = codes[rows[i], column]
            if code >= 0:
                source = view(error, i * error.shape[1] + start + column * stride, (width,))
                place = view(gradient, code * width, (width,))
                for j in range(width):
                    place[j] += source[j]


@kernel
def draw_curves(rises: Matrix, starts: Vector, curves: Matrix) -> None:
    """A curve's value at a knot is the sum of its rises so far, less the mean of those sums.

    Learning rises, not values, lets a row teach every knot beyond its own, which keeps curves smooth. A
    curve's first row stands apart: it is the value of a missing number.
    """
    for curve in range(len(starts) - 1):
        first, end = starts[curve] + 1, starts[curve + 1]
        for j in range(curves.shape[1]):
            curves[first - 1, j] = rises[first - 1, j]
            value = total = curves.dtype.type(0)
            for knot in range(first, end):
                value += rises[knot, j]
                curves[knot, j] = value
                total += value
            mean = total / curves.dtype.type(end - first)
            for knot in range(first, end):
                curves[knot, j] -= mean


@kernel
def draw_curves_backward(gradient: Matrix, starts: Vector) -> None:
    """Turn dL/d value into dL/d rise, in place: a rise moves every later value, and the mean."""
    for curve in range(len(starts) - 1):
        first, end = starts[curve] + 1, starts[curve + 1]
        for j in range(gradient.shape[1]):
            later = total = gradient.dtype.type(0)
            for knot in range(first, end):
                total += gradient[knot, j]
            mean = total / gradient.dtype.type(end - first)
            for knot in range(end - 1, first - 1, -1):
                later += gradient[knot, j] - mean
                gradient[knot, j] = later


@kernel
def interpolate(curves: Matrix, starts: Vector, positions: Matrix, rows: Vector, out: Matrix) -> None:
    """At position k + f, a curve is (1 - f)·value[k] + f·value[k + 1]. Curves fill the end of `out`."""
    width, count = curves.shape[1], positions.shape[1]
    for i in range(len(rows)):
        for curve in range(count):
            position = positions[rows[i], curve]
            knot = min(int(position), starts[curve + 1] - starts[curve] - 3)
            f = position - out.dtype.type(knot)
            pair = view(curves, (starts[curve] + 1 + knot) * width, (2, width))
            place = view(out, (i + 1) * out.shape[1] - (count - curve) * width, (width,))
            for j in range(width):
                place[j] = pair[0, j] + f * (pair[1, j] - pair[0, j])


@kernel
def interpolate_backward(
    gradient: Matrix, starts: Vector, positions: Matrix, rows: Vector, error: Matrix
) -> None:
    """The two knots share the error as they shared the value."""
    width, count = gradient.shape[1], positions.shape[1]
    for i in range(len(rows)):
        for curve in range(count):
            position = positions[rows[i], curve]
            knot = min(int(position), starts[curve + 1] - starts[curve] - 3)
            f = position - error.dtype.type(knot)
            pair = view(gradient, (starts[curve] + 1 + knot) * width, (2, width))
            source = view(error, (i + 1) * error.shape[1] - (count - curve) * width, (width,))
            for j in range(width):
                pair[0, j] += source[j] - f * source[j]
                pair[1, j] += f * source[j]
