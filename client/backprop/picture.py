"""Pictures of networks, as SVG: pure functions of a Description or a Trace.

They use presentation attributes only, so a page with a strict content security policy can inline them, and
no background, with colours that read on both light and dark ones. Users' text is escaped.
"""

from collections.abc import Sequence
from html import escape

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, number, printable, shorten
from backprop.views import View

Point = tuple[float, float]

MOST_TRACED_NEURONS, MOST_TRACED_LAYERS = 32, 8
_MOST_DRAWN_NEURONS, _MOST_LABELLED_NEURONS = 10, 4

_INK, _INPUT, _NEURON, _ERROR = "#737d8c", "#64748b", "#0d8478", "#a855f7"
_POSITIVE, _NEGATIVE = "#2f72e0", "#cf5a14"
_TOP, _LETTER = 64, 7.2


def draw_network(description: pb.Description) -> str:
    """A network of any size. Wide layers are abridged, and weights colour the lines if they are included."""
    network = View(description)
    sizes = [network.layers[0].inputs, *(layer.neurons for layer in network.layers)]
    details = [f"{sizes[0]:,}", *(f"{layer.neurons:,} · {layer.activation}" for layer in network.layers)]
    inputs: list[str] = next(
        (names for names in (network.features, network.inputs) if len(names) == sizes[0]), []
    )
    if not inputs and network.inputs and network.layers[0].weights is None:
        # The user's own columns say more than the numbers that they are encoded as.
        inputs, sizes[0] = network.inputs, len(network.inputs)
        details[0] = f"{counted(len(inputs), 'column')} as {details[0]} numbers"
    outputs = network.outputs if len(network.outputs) == sizes[-1] else []
    left, gap, spacing = 60 + max(40, _width(inputs)), 38, 190 if len(sizes) <= 6 else 110
    height = gap * min(max(sizes), _MOST_DRAWN_NEURONS)
    slots = [_slots(size) for size in sizes]
    places = [_column(left + spacing * n, len(column), gap, height) for n, column in enumerate(slots)]
    drawn = [
        {neuron: place for neuron, place in zip(*column, strict=True) if neuron is not None}
        for column in zip(slots, places, strict=True)
    ]

    shapes = []
    for layer, sources, targets in zip(network.layers, drawn, drawn[1:], strict=False):
        weights = layer.weights
        largest = 0.0 if weights is None else np.abs(weights[np.ix_([*sources], [*targets])]).max()
        shapes += [
            _edge(start, end, None if weights is None else weights[i, j], largest)
            for i, start in sources.items()
            for j, end in targets.items()
        ]
    for n, (column, points) in enumerate(zip(slots, places, strict=True)):
        shapes += _heading(points[0][0], layer_name(n, len(network.layers)), details[n])
        for neuron, (x, y) in zip(column, points, strict=True):
            if neuron is None:
                shapes += [_tag("circle", cx=x, cy=y + step, r=1.8, fill=_INK) for step in (-7, 0, 7)]
            else:
                shapes.append(_tag("circle", cx=x, cy=y, r=12, fill=_NEURON if n else _INPUT))
    shapes += [_name(x - 20, y, inputs[i], "end") for i, (x, y) in drawn[0].items() if inputs]
    shapes += [_name(x + 20, y, outputs[j], "start") for j, (x, y) in drawn[-1].items() if outputs]

    width = left + spacing * len(network.layers) + 60 + _width(outputs)
    caption = counted(network.parameter_count, "parameter")
    if network.members > 1:
        caption += f" in {network.members} such networks"
    shapes.append(_text(width / 2, _TOP + height + 22, caption))
    return _document(shapes, width, _TOP + height + 44, f"A network of {caption}")


def stages(trace: pb.Trace) -> list[str]:
    """A caption for each stage that `draw_trace` can stop at."""
    names = [layer_name(n, len(trace.layers)) for n in range(1, len(trace.layers) + 1)]
    return [
        "The sample goes in",
        *(f"Forward: the {name} layer weighs its inputs" for name in names),
        "The loss compares outputs with targets",
        *(f"Backward: the error reaches the {name} layer" for name in reversed(names)),
        "Each weight moves against its gradient",
    ]


def draw_trace(trace: pb.Trace, stage: int | None = None) -> str:
    """One step, revealed up to an index into `stages`, or whole. Raises InvalidArgument if too large."""
    step, captions = View(trace), stages(trace)
    layers = step.layers
    values = [step.inputs.ravel(), *(layer.output.ravel() for layer in layers)]
    widest, depth = max(map(len, values)), len(layers)
    if widest > MOST_TRACED_NEURONS or depth > MOST_TRACED_LAYERS:
        raise InvalidArgument(
            f"{counted(depth, 'layer')} up to {widest:,} wide would not be readable in a picture of a trace; "
            f"the limit is {MOST_TRACED_LAYERS} layers, each {MOST_TRACED_NEURONS} wide",
            "layers",
        )
    reached = len(captions) - 1 if stage is None else min(max(stage, 0), len(captions) - 1)
    has_loss, is_updated = reached > depth, reached == len(captions) - 1
    is_roomy = widest <= _MOST_LABELLED_NEURONS
    radius, gap = (31, 140) if is_roomy else (21, 66)
    spacing = max(330, 100 * (max(map(len, values[1:])) + 1)) if is_roomy else 330
    left, height = 56 + _width(step.input_names), gap * widest
    places = [_column(left + spacing * n, len(column), gap, height) for n, column in enumerate(values)]

    shapes = []
    for layer, sources, targets in zip(layers, places, places[1:], strict=False):
        shapes += _weights(layer, sources, targets, is_roomy, is_updated)
    for n, points in enumerate(places):
        shapes += _heading(points[0][0], layer_name(n, depth), layers[n - 1].activation if n else "")
        for (x, y), value in zip(points, values[n], strict=True):
            shapes.append(_tag("circle", cx=x, cy=y, r=radius, fill=_NEURON if 0 < n <= reached else _INPUT))
            shown = number(value, 4 if is_roomy else 2) if n <= reached else "?"
            size = min(13.0, 2.6 * radius / len(shown))
            shapes.append(_text(x, y, shown, fill="#fff", font_size=size, font_weight=600))
    for n, layer in enumerate(layers, 1):
        for j, (x, y) in enumerate(places[n]):
            if is_roomy and layer.biases is not None and layer.new_biases is not None:
                bias = _change(layer.biases[j], layer.new_biases[j], is_updated)
                shapes.append(_text(x, y - radius - 13, f"bias {bias}", font_size=12))
            if reached > 2 * depth + 1 - n:
                delta = f"δ {number(layer.delta[j])}"
                shapes.append(_text(x, y + radius + 12, delta, fill=_ERROR, font_size=12, font_weight=600))
    shapes += [
        _name(x - radius - 8, y, name, "end")
        for (x, y), name in zip(places[0], step.input_names, strict=False)
    ]
    for j, (x, y) in enumerate(places[-1]):
        notes = [(name, _INK) for name in step.output_names[j : j + 1]]
        notes += [(f"target {number(step.targets[j])}", _INK)] * has_loss
        notes += [(f"after the step {number(step.output_after_step[j])}", _NEURON)] * is_updated
        for line, (note, colour) in enumerate(notes):
            shapes.append(_name(x + radius + 12, y + 16 * line - 8 * (len(notes) - 1), note, "start", colour))

    width, bottom = places[-1][0][0] + 50 + max(160, _width(step.output_names)), _TOP + height + 16
    caption = "One step of backpropagation" if stage is None else captions[reached]
    caption += (
        f" · loss {number(step.loss)}" * has_loss + f" · rate {number(step.learning_rate)}" * is_updated
    )
    shapes.append(_text(width / 2, bottom + 18, caption, font_weight=600))
    shapes += _legend(width / 2, bottom + 44)
    return _document(shapes, width, bottom + 66, caption)


def layer_name(number: int, layers: int) -> str:
    """What to call column `number` of a network; the inputs are column 0."""
    if number in (0, layers):
        return "output" if number else "input"
    return "hidden" if layers == 2 else f"hidden {number}"


def _weights(
    layer: View, sources: list[Point], targets: list[Point], is_labelled: bool, is_updated: bool
) -> list[str]:
    weights, new_weights = layer.weights, layer.new_weights
    largest = np.abs(weights).max()
    # At this share of the way along their lines, the labels of a layer are evenly spaced.
    share = 1 / (len(targets) + 1)
    lines, labels = [], []
    for i, start in enumerate(sources):
        for j, end in enumerate(targets):
            lines.append(_edge(start, end, weights[i, j], largest))
            if is_labelled:
                x, y = (a + share * (b - a) for a, b in zip(start, end, strict=True))
                label = _change(weights[i, j], new_weights[i, j], is_updated)
                half, fill = 3.2 * len(label) + 8, _colour(weights[i, j])
                labels.append(_tag("rect", x=x - half, y=y - 10, width=2 * half, height=20, rx=10, fill=fill))
                labels.append(_text(x, y, label, fill="#fff", font_size=11))
    return lines + labels


def _change(old: float, new: float, is_updated: bool) -> str:
    return f"{number(old)} → {number(new)}" if is_updated and number(old) != number(new) else number(old)


def _legend(middle: float, y: float) -> list[str]:
    entries = [("positive weight", _POSITIVE), ("negative weight", _NEGATIVE), ("output", _NEURON)]
    entries.append(("δ = d loss / d net input", _ERROR))
    shapes, x = [], middle - 250
    for label, colour in entries:
        shapes.append(_tag("circle", cx=x, cy=y, r=5, fill=colour))
        shapes.append(_text(x + 10, y, label, text_anchor="start", font_size=12))
        x += 6.4 * len(label) + 36
    return shapes


def _slots(size: int) -> list[int | None]:
    """The neurons to draw. None stands for all that are left out."""
    if size <= _MOST_DRAWN_NEURONS:
        return [*range(size)]
    return [*range(_MOST_DRAWN_NEURONS - 3), None, size - 2, size - 1]


def _column(x: float, size: int, gap: float, height: float) -> list[Point]:
    return [(x, _TOP + height / 2 + gap * (index - (size - 1) / 2)) for index in range(size)]


def _width(names: Sequence[str]) -> float:
    return _LETTER * max((len(_label(name)) for name in names), default=0)


def _label(name: str) -> str:
    return shorten(printable(name), 28)


def _colour(weight: float) -> str:
    return _NEGATIVE if weight < 0 else _POSITIVE


def _edge(start: Point, end: Point, weight: float | None, largest: float) -> str:
    ends = {"x1": start[0], "y1": start[1], "x2": end[0], "y2": end[1]}
    if weight is None:
        return _tag("line", "", **ends, stroke=_INK, stroke_opacity=0.35)
    strength = abs(weight) / largest if largest else 0.0
    look = {
        "stroke": _colour(weight),
        "stroke_width": 0.7 + 2 * strength,
        "stroke_opacity": 0.25 + strength / 2,
    }
    return _tag("line", _tag("title", number(weight)), **ends, **look)


def _heading(x: float, name: str, detail: str) -> list[str]:
    return [_text(x, 22, name, font_size=15, font_weight=600), _text(x, 42, detail)]


def _name(x: float, y: float, name: str, anchor: str, colour: str = _INK) -> str:
    return _text(x, y, _label(name), text_anchor=anchor, fill=colour)


def _text(x: float, y: float, text: str, **attributes: object) -> str:
    return _tag("text", escape(text), x=x, y=y, dy="0.35em", **attributes) if text else ""


def _tag(name: str, content: str = "", /, **attributes: object) -> str:
    values = {
        key: round(value, 2) if isinstance(value, float) else value for key, value in attributes.items()
    }
    pairs = "".join(f' {key.replace("_", "-")}="{escape(str(value))}"' for key, value in values.items())
    return f"<{name}{pairs}>{content}</{name}>" if content else f"<{name}{pairs}/>"


def _document(shapes: list[str], width: float, height: float, title: str) -> str:
    return _tag(
        "svg",
        "\n".join(["", _tag("title", escape(title)), *filter(None, shapes), ""]),
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        width=round(width),
        height=round(height),
        role="img",
        font_family="system-ui, Helvetica, Arial, sans-serif",
        font_size=13,
        text_anchor="middle",
        fill=_INK,
    )
