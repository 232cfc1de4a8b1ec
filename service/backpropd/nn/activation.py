"""Activations, each forward beside its backward. Both work in place, on [rows, neurons]."""

from typing import Any

import numpy as np

from backpropd.nn.fast.jit import Matrix, Vector, compiled_as, flat, kernel, spliced

LINEAR, SIGMOID, TANH, RELU, LEAKY_RELU, SOFTMAX, EXPONENTIAL = range(1, 8)
LEAK = 0.01
MAX_EXPONENT = 30.0  # the square of e^30 still fits in float32


@spliced
def activate(kind: int, values: Matrix) -> None:
    """Turn net inputs z into outputs y."""
    if kind == SIGMOID:
        sigmoid(flat(values))
    elif kind == TANH:
        hyperbolic_tangent(flat(values))
    elif kind in (RELU, LEAKY_RELU):
        relu(flat(values), values.dtype.type(LEAK if kind == LEAKY_RELU else 0))
    elif kind == SOFTMAX:
        softmax(values)
    elif kind == EXPONENTIAL:
        exponential(flat(values))
    elif kind != LINEAR:
        raise ValueError("unknown activation")


@spliced
def activate_backward(kind: int, outputs: Matrix, errors: Matrix) -> None:
    """Turn errors dL/dy into deltas dL/dz, by the chain rule: dL/dz = dL/dy · dy/dz."""
    if kind == SIGMOID:
        sigmoid_backward(flat(outputs), flat(errors))
    elif kind == TANH:
        hyperbolic_tangent_backward(flat(outputs), flat(errors))
    elif kind in (RELU, LEAKY_RELU):
        relu_backward(flat(outputs), flat(errors), errors.dtype.type(LEAK if kind == LEAKY_RELU else 0))
    elif kind == SOFTMAX:
        softmax_backward(outputs, errors)
    elif kind == EXPONENTIAL:
        exponential_backward(flat(outputs), flat(errors))
    elif kind != LINEAR:
        raise ValueError("unknown activation")


@kernel
def sigmoid(z: Vector) -> None:
    """y = 1 / (1 + e^-z)."""
    one = z.dtype.type(1)
    for i in range(len(z)):
        z[i] = one / (one + exp(-z[i]))


@kernel
def sigmoid_backward(y: Vector, error: Vector) -> None:
    """dy/dz = y (1 - y)."""
    for i in range(len(y)):
        error[i] *= y[i] * (y.dtype.type(1) - y[i])


@kernel
def hyperbolic_tangent(z: Vector) -> None:
    """y = tanh(z)."""
    for i in range(len(z)):
        z[i] = tanh(z[i])


@kernel
def hyperbolic_tangent_backward(y: Vector, error: Vector) -> None:
    """dy/dz = 1 - y²."""
    for i in range(len(y)):
        error[i] *= y.dtype.type(1) - y[i] * y[i]


@kernel
def relu(z: Vector, leak: float) -> None:
    """y = z above zero, and leak·z below."""
    for i in range(len(z)):
        z[i] = z[i] if z[i] > 0 else leak * z[i]


@kernel
def relu_backward(y: Vector, error: Vector, leak: float) -> None:
    """dy/dz = 1 above zero, and leak below."""
    for i in range(len(y)):
        error[i] = error[i] if y[i] > 0 else leak * error[i]


@kernel
def softmax(z: Matrix) -> None:
    """y = e^z / Σ e^z. Subtracting the largest z leaves y the same, and keeps e^z in range."""
    for row in range(len(z)):
        top = largest(z[row])
        for j in range(z.shape[1]):
            z[row, j] -= top
    every = flat(z)
    for i in range(len(every)):
        every[i] = exp(every[i])
    for row in range(len(z)):
        total = z.dtype.type(0)
        for j in range(z.shape[1]):
            total += z[row, j]
        share = z.dtype.type(1) / total
        for j in range(z.shape[1]):
            z[row, j] *= share


@kernel
def softmax_backward(y: Matrix, error: Matrix) -> None:
    """Every output depends on every net input: dL/dz = y (dL/dy - Σ y dL/dy)."""
    for row in range(len(y)):
        mean = y.dtype.type(0)
        for j in range(y.shape[1]):
            mean += y[row, j] * error[row, j]
        for j in range(y.shape[1]):
            error[row, j] = y[row, j] * (error[row, j] - mean)


@kernel
def exponential(z: Vector) -> None:
    """y = e^z, which neither overflows nor reaches 0."""
    limit = z.dtype.type(MAX_EXPONENT)
    for i in range(len(z)):
        z[i] = exp(-limit if z[i] < -limit else limit if z[i] > limit else z[i])


@kernel
def exponential_backward(y: Vector, error: Vector) -> None:
    """dy/dz = y. This also applies beyond the clipping limit, so that a neuron can recover."""
    for i in range(len(y)):
        error[i] *= y[i]


def exp(z: Any) -> Any:
    return np.exp(z)


def tanh(z: Any) -> Any:
    return np.tanh(z)


def largest(values: Vector) -> Any:
    return values.max()


# The C library's exp and tanh do not vectorise, so float32 uses these approximations.

_F = np.float32
_LOG2_E = _F(1.4426950408889634)
_C1, _C2, _C3, _C4, _C5, _C6 = (_F(np.log(2) ** n / np.prod(range(1, n + 1))) for n in range(1, 7))


@compiled_as(exp)
def _exp(z: Any) -> Any:
    def approximate(z: Any) -> Any:
        """e^z = 2^n · 2^f, with n whole and |f| ≤ ½. Clipping z avoids slow denormal numbers."""
        power = (_F(-40) if z < _F(-40) else _F(40) if z > _F(40) else z) * _LOG2_E
        n = np.rint(power)
        f = power - n
        two_to_n = np.int32(_F(n + _F(2**23 + 127)).view(np.int32) << 23).view(np.float32)
        return two_to_n * (_F(1) + f * (_C1 + f * (_C2 + f * (_C3 + f * (_C4 + f * (_C5 + f * _C6))))))

    return approximate if z.bitwidth == 32 else lambda z: np.exp(z)


@compiled_as(tanh)
def _tanh(z: Any) -> Any:
    return (lambda z: _F(1) - _F(2) / (exp(z + z) + _F(1))) if z.bitwidth == 32 else lambda z: np.tanh(z)


@compiled_as(largest)
def _largest(values: Any) -> Any:
    real, whole = (np.float32, np.int32) if values.dtype.bitwidth == 32 else (np.float64, np.int64)
    sign = values.dtype.bitwidth - 1
    rest = np.iinfo(whole).max

    def by_bits(values: Vector) -> Any:
        """Compares the bits as integers, with negative ones flipped, since only that vectorises."""
        top = whole(-rest)
        for i in range(len(values)):
            bits = real(values[i]).view(whole)
            top = max(top, whole(bits ^ ((bits >> sign) & rest)))
        return whole(top ^ ((top >> sign) & rest)).view(real)

    return by_bits
