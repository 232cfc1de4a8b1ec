"""Formats a trace as a worked example. Every number comes from the server; none is recomputed here."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click
import numpy as np

from backprop.cli.output import bold, dim, paragraphs, table
from backprop.diagrams import layer_name
from backprop.networks import LayerTrace, Trace
from backprop.text import counted, number, printable, shorten
from backprop.wire import Array

GRADIENT_TOLERANCE = 1e-5
_MAX_NEURONS = 6
_MAX_TERMS = 4
_MAX_WEIGHTS = 16


class _LossFormulas(NamedTuple):
    """In `term` and `derivative`, {t} stands for a target and {y} for an output."""

    definition: str
    term: str
    derivative: str


# Each activation's derivative, in terms of its output y.
_SLOPES = {"sigmoid": "{y} × (1 − {y})", "tanh": "(1 − {y}²)", "linear": "1"}
_LOSSES = {
    "squared_error": _LossFormulas("½ Σ (target − output)²", "½ ({t} − {y})²", "{y} − {t}"),
    "absolute_error": _LossFormulas("Σ |target − output|", "|{t} − {y}|", "sign({y} − {t})"),
    "huber": _LossFormulas("Σ huber(target − output)", "huber({t} − {y})", "clip({y} − {t}, −1, 1)"),
    "cross_entropy": _LossFormulas("Σ target × −log(output)", "{t} × −log({y})", "−{t} / {y}"),
    "binary_log_loss": _LossFormulas(
        "Σ −target × log(output) − (1 − target) × log(1 − output)",
        "(−{t} × log({y}) − (1 − {t}) × log(1 − {y}))",
        "({y} − {t}) / ({y} × (1 − {y}))",
    ),
}


class _Layer(NamedTuple):
    title: str
    values: LayerTrace
    names: list[str]
    inputs: Array
    input_names: list[str]


def walk_through(trace: Trace) -> str:
    layers = list(_named_layers(trace))
    sizes = "-".join(str(size) for size in (len(trace.inputs), *(len(layer.names) for layer in layers)))
    inputs = [f"{name} = {_number(x)}" for name, x in zip(layers[0].input_names, trace.inputs, strict=True)]
    after = [
        f"  {name}  {_number(before)} → {_result(now)}  {dim(f'target {_number(target)}')}"
        for name, before, now, target in zip(
            layers[-1].names, layers[-1].values.output, trace.output_after_step, trace.targets, strict=True
        )
    ]
    return paragraphs(
        bold(f"One step of {trace.version or 'a network'} ({sizes})") + f"\n  {_abridge(inputs, ', ')}",
        _section("1. Forward", "net = Σ input × weight + bias;  output = activation(net)"),
        *map(_forward, layers),
        _section("2. Loss", _LOSSES[trace.loss_function].definition),
        _loss(trace),
        _section("3. Backward", "error = d loss / d output;  δ = d loss / d net = error × slope"),
        *(_backward(trace, layers, index) for index in reversed(range(len(layers)))),
        _section(
            "4. Update", f"gradient = input × δ;  new = old − {_number(trace.learning_rate)} × gradient"
        ),
        *map(_update, layers),
        _section("5. The same sample again", "with the new weights"),
        "\n".join(_first(after, _MAX_NEURONS, "outputs")),
        _gradient_check(trace),
    )


def gradient_gap(trace: Trace) -> float:
    """The largest difference from a numerical gradient, relative to the gradient where that is above 1."""
    gaps = [
        np.max(np.abs(analytic - numerical) / np.maximum(1, np.abs(analytic)))
        for analytic, numerical in _gradient_pairs(trace)
    ]
    return float(np.max(gaps))


def _gradient_pairs(trace: Trace) -> list[tuple[Array, Array]]:
    """Each analytic gradient with its numerical counterpart. Empty if no check was asked for."""
    pairs = [(layer.weight_gradient, layer.numerical_weight_gradient) for layer in trace.layers]
    biases = [(layer.bias_gradient, layer.numerical_bias_gradient) for layer in trace.layers]
    return [
        (analytic, numerical)
        for analytic, numerical in [*pairs, *biases]
        if analytic is not None and numerical is not None
    ]


def _named_layers(trace: Trace) -> Iterator[_Layer]:
    def names(given: Sequence[str], letter: str, size: int) -> list[str]:
        return [shorten(printable(name), 24) for name in given] or [f"{letter}{n + 1}" for n in range(size)]

    depth = len(trace.layers)
    inputs = trace.inputs
    input_names = names(trace.input_names, "x", len(inputs))
    for index, layer in enumerate(trace.layers, 1):
        if index == depth:
            neuron_names = names(trace.output_names, "y", len(layer.output))
        else:
            neuron_names = names([], "h" if depth == 2 else f"h{index}.", len(layer.output))
        yield _Layer(f"{layer_name(index, depth)} layer", layer, neuron_names, inputs, input_names)
        inputs = layer.output
        input_names = neuron_names


def _forward(layer: _Layer) -> str:
    values = layer.values
    steps = []
    for j in range(min(len(layer.names), _MAX_NEURONS)):
        net = values.net_input[j]
        bias = "" if values.biases is None else f" + {_term(values.biases[j])}"
        activation = f"{values.activation}({_number(net)}{', …' if values.activation == 'softmax' else ''})"
        steps.append(
            (
                f"net    = {_products(layer.inputs, values.weights[:, j])}{bias} = {_number(net)}",
                f"output = {activation} = {_result(values.output[j])}",
            )
        )
    return _neurons(layer, steps)


def _loss(trace: Trace) -> str:
    pairs = zip(trace.targets, trace.layers[-1].output, strict=True)
    pattern = _LOSSES[trace.loss_function].term
    terms = [
        pattern.format(t=_term(t), y=_term(y))
        for t, y in pairs
        if t or trace.loss_function != "cross_entropy"
    ]
    return f"  loss = {_abridge(terms, ' + ') or 0} = {_result(trace.loss)}"


def _backward(trace: Trace, layers: list[_Layer], index: int) -> str:
    values = layers[index].values
    steps = []
    for j in range(min(len(layers[index].names), _MAX_NEURONS)):
        y = _term(values.output[j])
        error = _term(values.error[j])
        if index + 1 < len(layers):
            source = _products(layers[index + 1].values.delta, layers[index + 1].values.weights[j])
        else:
            source = _LOSSES[trace.loss_function].derivative.format(t=_term(trace.targets[j]), y=y)
        if values.activation != "softmax":
            delta = f"{error} × {_slope(values.activation, values.net_input[j], y)}"
        elif index + 1 == len(layers) and trace.loss_function == "cross_entropy" and trace.targets.sum() == 1:
            delta = f"output − target = {y} − {_term(trace.targets[j])}"
        else:
            delta = f"{y} × ({error} − Σ error × output)"
        steps.append(
            (
                f"error = {source} = {_number(values.error[j])}",
                f"δ     = {delta} = {_result(values.delta[j])}",
            )
        )
    return _neurons(layers[index], steps)


def _slope(activation: str, net_input: float, output: str) -> str:
    if activation in _SLOPES:
        return _SLOPES[activation].format(y=output)
    if net_input > 0:
        return "1"
    return "0" if activation == "relu" else "0.01"


def _update(layer: _Layer) -> str:
    """A table of the weights with the largest gradients, before and after the step."""
    values = layer.values
    # A bias is shown as the weight of an extra input that is always 1.
    sources = [*layer.input_names, "bias"]
    inputs = [*layer.inputs, 1.0]
    gradient = _with_bias(values.weight_gradient, values.bias_gradient)
    columns = {"gradient": gradient}
    if values.numerical_weight_gradient is not None:
        columns["numerical"] = _with_bias(values.numerical_weight_gradient, values.numerical_bias_gradient)
    columns["old"] = _with_bias(values.weights, values.biases)
    columns["new"] = _with_bias(values.new_weights, values.new_biases)

    largest = np.argsort(-np.abs(gradient.T), axis=None, kind="stable")[:_MAX_WEIGHTS]
    rows = []
    for flat_index in sorted(largest):
        j, i = divmod(int(flat_index), len(gradient))
        rows.append(
            [
                f"  {sources[i]} → {layer.names[j]}",
                f"{_term(inputs[i])} × {_term(values.delta[j])}",
                *(_number(matrix[i, j]) for matrix in columns.values()),
            ]
        )
    header = [f"  {layer.title}", "input × δ", *columns]
    text = table(header, rows, right=range(1, len(header)))
    if left_out := gradient.size - len(rows):
        text += "\n" + dim(f"  … and {left_out:,} more with smaller gradients; --json has them all")
    return text


def _with_bias(weights: Array, biases: Array | None) -> Array:
    return weights if biases is None else np.vstack([weights, biases])


def _gradient_check(trace: Trace) -> str:
    pairs = _gradient_pairs(trace)
    if not pairs:
        return ""
    gradients = counted(sum(analytic.size for analytic, _ in pairs), "gradient")
    gap = gradient_gap(trace)
    if gap <= GRADIENT_TOLERANCE:
        return click.style("Check passed", fg="green") + f": {gradients} match numerical ones to {gap:.1e}."
    cause = "That is expected only at a kink, such as a ReLU at 0, or where the loss is clipped."
    return click.style("Check failed", fg="red") + f": {gradients} differ by up to {gap:.1e}. {cause}"


def _neurons(layer: _Layer, steps: list[tuple[str, str]]) -> str:
    width = max(map(len, layer.names[:_MAX_NEURONS]))
    lines = [dim(f"  {layer.title}, {layer.values.activation}")]
    for name, (first, second) in zip(layer.names, steps, strict=False):
        lines += [f"  {name:{width}}  {first}", f"  {'':{width}}  {second}"]
    if left_out := len(layer.names) - len(steps):
        lines.append(dim(f"  … and {counted(left_out, 'more neuron')}"))
    return "\n".join(lines)


def _first(lines: list[str], limit: int, noun: str) -> list[str]:
    if len(lines) <= limit:
        return lines
    return [*lines[:limit], dim(f"  … and {len(lines) - limit:,} more {noun}")]


def _products(left: Array, right: Array) -> str:
    """A sum of products. If it is long, only the largest terms are shown."""
    order = np.argsort(-np.abs(left * right), kind="stable") if len(left) > _MAX_TERMS else range(len(left))
    return _abridge([f"{_term(left[i])} × {_term(right[i])}" for i in order], " + ")


def _abridge(terms: list[str], separator: str) -> str:
    if len(terms) > _MAX_TERMS:
        shown = _MAX_TERMS - 1
        terms = [*terms[:shown], f"({len(terms) - shown:,} more)"]
    return separator.join(terms)


def _section(title: str, rule: str) -> str:
    return f"{bold(title)}  {dim(rule)}"


def _number(value: float) -> str:
    return number(value, 6)


def _term(value: float) -> str:
    return f"({_number(value)})" if value < 0 else _number(value)


def _result(value: float) -> str:
    return click.style(_number(value), fg="cyan")
