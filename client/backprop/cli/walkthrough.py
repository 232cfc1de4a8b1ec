"""A trace as a worked example. Every number comes from the server: nothing is computed again here."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click
import numpy as np

from backprop.cli.output import bold, dim, paragraphs, table
from backprop.networks import LayerTrace, Trace
from backprop.picture import layer_name
from backprop.text import counted, number, printable, shorten
from backprop.wire import Array

GRADIENT_TOLERANCE = 1e-5
_MOST_NEURONS, _MOST_TERMS, _MOST_WEIGHTS = 6, 4, 16

# Each activation's slope, in terms of its output y.
_SLOPES = {"sigmoid": "{y} × (1 − {y})", "tanh": "(1 − {y}²)", "linear": "1"}
_LOSSES = {
    "squared_error": ("½ Σ (target − output)²", "½ ({t} − {y})²", "{y} − {t}"),
    "absolute_error": ("Σ |target − output|", "|{t} − {y}|", "sign({y} − {t})"),
    "huber": ("Σ huber(target − output)", "huber({t} − {y})", "clip({y} − {t}, −1, 1)"),
    "cross_entropy": ("Σ target × −log(output)", "{t} × −log({y})", "−{t} / {y}"),
    "binary_log_loss": (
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
    inputs = [f"{name} = {_n(x)}" for name, x in zip(layers[0].input_names, trace.inputs, strict=True)]
    after = [
        f"  {name}  {_n(before)} → {_result(now)}  {dim(f'target {_n(target)}')}"
        for name, before, now, target in zip(
            layers[-1].names, layers[-1].values.output, trace.output_after_step, trace.targets, strict=True
        )
    ]
    return paragraphs(
        bold(f"One step of {trace.version or 'a network'} ({sizes})") + f"\n  {_abridge(inputs, ', ')}",
        _section("1. Forward", "net = Σ input × weight + bias;  output = activation(net)"),
        *map(_forward, layers),
        _section("2. Loss", _LOSSES[trace.loss_function][0]),
        _loss(trace),
        _section("3. Backward", "error = d loss / d output;  δ = d loss / d net = error × slope"),
        *(_backward(trace, layers, index) for index in reversed(range(len(layers)))),
        _section("4. Update", f"gradient = input × δ;  new = old − {_n(trace.learning_rate)} × gradient"),
        *map(_update, layers),
        _section("5. The same sample again", "with the new weights"),
        "\n".join(_first(after, _MOST_NEURONS, "outputs")),
        _verdict(trace),
    )


def gradient_gap(trace: Trace) -> float:
    """The largest difference from a numerical gradient, relative to the gradient where that is above 1."""
    gaps = [np.max(np.abs(ours - theirs) / np.maximum(1, np.abs(ours))) for ours, theirs in _checked(trace)]
    return float(np.max(gaps))


def _checked(trace: Trace) -> list[tuple[Array, Array]]:
    pairs = [(layer.weight_gradient, layer.numerical_weight_gradient) for layer in trace.layers]
    biases = [(layer.bias_gradient, layer.numerical_bias_gradient) for layer in trace.layers]
    return [(ours, theirs) for ours, theirs in [*pairs, *biases] if ours is not None and theirs is not None]


def _named_layers(trace: Trace) -> Iterator[_Layer]:
    def names(given: Sequence[str], letter: str, size: int) -> list[str]:
        return [shorten(printable(name), 24) for name in given] or [f"{letter}{n + 1}" for n in range(size)]

    depth, inputs = len(trace.layers), trace.inputs
    input_names = names(trace.input_names, "x", len(inputs))
    for index, layer in enumerate(trace.layers, 1):
        if index == depth:
            own = names(trace.output_names, "y", len(layer.output))
        else:
            own = names([], "h" if depth == 2 else f"h{index}.", len(layer.output))
        yield _Layer(f"{layer_name(index, depth)} layer", layer, own, inputs, input_names)
        inputs, input_names = layer.output, own


def _forward(layer: _Layer) -> str:
    values, steps = layer.values, []
    for j in range(min(len(layer.names), _MOST_NEURONS)):
        net, bias = values.net_input[j], "" if values.biases is None else f" + {_term(values.biases[j])}"
        activation = f"{values.activation}({_n(net)}{', …' if values.activation == 'softmax' else ''})"
        steps.append(
            (
                f"net    = {_products(layer.inputs, values.weights[:, j])}{bias} = {_n(net)}",
                f"output = {activation} = {_result(values.output[j])}",
            )
        )
    return _neurons(layer, steps)


def _loss(trace: Trace) -> str:
    pairs = zip(trace.targets, trace.layers[-1].output, strict=True)
    pattern = _LOSSES[trace.loss_function][1]
    terms = [
        pattern.format(t=_term(t), y=_term(y))
        for t, y in pairs
        if t or trace.loss_function != "cross_entropy"
    ]
    return f"  loss = {_abridge(terms, ' + ') or 0} = {_result(trace.loss)}"


def _backward(trace: Trace, layers: list[_Layer], index: int) -> str:
    values, steps = layers[index].values, []
    for j in range(min(len(layers[index].names), _MOST_NEURONS)):
        y, error = _term(values.output[j]), _term(values.error[j])
        if index + 1 < len(layers):
            source = _products(layers[index + 1].values.delta, layers[index + 1].values.weights[j])
        else:
            source = _LOSSES[trace.loss_function][2].format(t=_term(trace.targets[j]), y=y)
        if values.activation != "softmax":
            rectified = "1" if values.net_input[j] > 0 else "0" if values.activation == "relu" else "0.01"
            delta = f"{error} × {_SLOPES.get(values.activation, rectified).format(y=y)}"
        elif index + 1 == len(layers) and trace.loss_function == "cross_entropy" and trace.targets.sum() == 1:
            delta = f"output − target = {y} − {_term(trace.targets[j])}"
        else:
            delta = f"{y} × ({error} − Σ error × output)"
        steps.append(
            (f"error = {source} = {_n(values.error[j])}", f"δ     = {delta} = {_result(values.delta[j])}")
        )
    return _neurons(layers[index], steps)


def _update(layer: _Layer) -> str:
    values, sources, inputs = layer.values, [*layer.input_names], [*layer.inputs]
    parts = [values.weights, values.weight_gradient, values.new_weights, values.numerical_weight_gradient]
    biases = [values.biases, values.bias_gradient, values.new_biases, values.numerical_bias_gradient]
    # A bias is the weight of an input that is always 1.
    old, gradient, new, *numerical = (
        part if bias is None else np.vstack([part, bias])
        for part, bias in zip(parts, biases, strict=True)
        if part is not None
    )
    sources, inputs, delta = [*sources, "bias"], [*inputs, 1.0], values.delta
    chosen = sorted(np.argsort(-np.abs(gradient.T), axis=None, kind="stable")[:_MOST_WEIGHTS])
    rows = [
        [
            f"  {sources[i]} → {layer.names[j]}",
            f"{_term(inputs[i])} × {_term(delta[j])}",
            *(_n(part[i, j]) for part in (gradient, *numerical, old, new)),
        ]
        for j, i in (divmod(int(flat), len(old)) for flat in chosen)
    ]
    header = [f"  {layer.title}", "input × δ", "gradient", *["numerical"] * len(numerical), "old", "new"]
    left_out = old.size - len(rows)
    more = (
        "\n" + dim(f"  … and {left_out:,} more with smaller gradients; --json has them all")
        if left_out
        else ""
    )
    return table(header, rows, right=range(1, len(header))) + more


def _verdict(trace: Trace) -> str:
    if not (checked := _checked(trace)):
        return ""
    gradients, gap = counted(sum(ours.size for ours, _ in checked), "gradient"), gradient_gap(trace)
    if gap <= GRADIENT_TOLERANCE:
        return click.style("Check passed", fg="green") + f": {gradients} match numerical ones to {gap:.1e}."
    cause = "That is expected only at a kink, such as a ReLU at 0, or where the loss is clipped."
    return click.style("Check failed", fg="red") + f": {gradients} differ by up to {gap:.1e}. {cause}"


def _neurons(layer: _Layer, steps: list[tuple[str, str]]) -> str:
    width = max(map(len, layer.names[:_MOST_NEURONS]))
    lines = [dim(f"  {layer.title}, {layer.values.activation}")]
    for name, (first, second) in zip(layer.names, steps, strict=False):
        lines += [f"  {name:{width}}  {first}", f"  {'':{width}}  {second}"]
    if left_out := len(layer.names) - len(steps):
        lines.append(dim(f"  … and {counted(left_out, 'more neuron')}"))
    return "\n".join(lines)


def _first(lines: list[str], most: int, noun: str) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], dim(f"  … and {len(lines) - most:,} more {noun}")]


def _products(left: Array, right: Array) -> str:
    """A sum of products. Of a long one, the largest terms are shown."""
    order = np.argsort(-np.abs(left * right), kind="stable") if len(left) > _MOST_TERMS else range(len(left))
    return _abridge([f"{_term(left[i])} × {_term(right[i])}" for i in order], " + ")


def _abridge(terms: list[str], joint: str) -> str:
    shown = _MOST_TERMS - 1
    return joint.join(
        terms if len(terms) <= _MOST_TERMS else [*terms[:shown], f"({len(terms) - shown:,} more)"]
    )


def _section(title: str, rule: str) -> str:
    return f"{bold(title)}  {dim(rule)}"


def _n(value: float) -> str:
    return number(value, 6)


def _term(value: float) -> str:
    return f"({_n(value)})" if value < 0 else _n(value)


def _result(value: float) -> str:
    return click.style(_n(value), fg="cyan")
