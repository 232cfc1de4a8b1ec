"""SVG diagrams of networks, drawn from a Description or a Trace.

They use only presentation attributes, so that a page with a strict content security policy can inline them.
They have no background, and their colours are legible on both light and dark pages. Users' text is escaped.
"""

from collections.abc import Iterator, Sequence
from html import escape

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, number, printable, shorten
from backprop.views import View

Point = tuple[float, float]

MAX_TRACED_NEURONS = 32
MAX_TRACED_LAYERS = 8
_MAX_DRAWN_NEURONS = 10
# A trace with no wider layer has room to label each weight and bias.
_MAX_LABELLED_NEURONS = 4

_INK = "#737d8c"
_INPUT = "#64748b"
_NEURON = "#0d8478"
_ERROR = "#a855f7"
_POSITIVE = "#2f72e0"
_NEGATIVE = "#cf5a14"

_TOP_MARGIN = 64
_CHARACTER_WIDTH = 7.2


def draw_network(description: pb.Description) -> str:
    """A network of any size. Wide layers are abridged, and weights colour the lines if they are included."""
    network = View(description)
    sizes = [network.layers[0].inputs, *(layer.neurons for layer in network.layers)]
    details = [f"{sizes[0]:,}", *(f"{layer.neurons:,} · {layer.activation}" for layer in network.layers)]
    inputs: list[str] = next(
        (names for names in (network.features, network.inputs) if len(names) == sizes[0]), []
    )
    if not inputs and network.inputs and network.layers[0].weights is None:
        # Draw the table's columns, which mean more to the user than the features that encode them.
        inputs = network.inputs
        sizes[0] = len(inputs)
        details[0] = f"{counted(len(inputs), 'column')} as {details[0]} numbers"
    outputs = network.outputs if len(network.outputs) == sizes[-1] else []
    left = 60 + max(40, _width(inputs))
    gap = 38
    spacing = 190 if len(sizes) <= 6 else 110
    height = gap * min(max(sizes), _MAX_DRAWN_NEURONS)
    slots = [_slots(size) for size in sizes]
    centres = [_column(left + spacing * n, len(column), gap, height) for n, column in enumerate(slots)]
    drawn = [
        {neuron: centre for neuron, centre in zip(*column, strict=True) if neuron is not None}
        for column in zip(slots, centres, strict=True)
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
    for n, (column, points) in enumerate(zip(slots, centres, strict=True)):
        shapes += _heading(points[0][0], layer_name(n, len(network.layers)), details[n])
        for neuron, (x, y) in zip(column, points, strict=True):
            if neuron is None:
                shapes += [_tag("circle", cx=x, cy=y + step, r=1.8, fill=_INK) for step in (-7, 0, 7)]
            else:
                shapes.append(_tag("circle", cx=x, cy=y, r=12, fill=_NEURON if n else _INPUT))
    if inputs:
        shapes += [_name(x - 20, y, inputs[i], "end") for i, (x, y) in drawn[0].items()]
    if outputs:
        shapes += [_name(x + 20, y, outputs[j], "start") for j, (x, y) in drawn[-1].items()]

    width = left + spacing * len(network.layers) + 60 + _width(outputs)
    caption = counted(network.parameter_count, "parameter")
    if network.members > 1:
        caption += f" in {network.members} such networks"
    shapes.append(_text(width / 2, _TOP_MARGIN + height + 22, caption))
    return _document(shapes, width, _TOP_MARGIN + height + 44, f"A network of {caption}")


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
    """One step of backpropagation, up to `stage`, an index into `stages`. None draws the whole step.

    Raises InvalidArgument if the network is too large to be legible.
    """
    captions = stages(trace)
    if stage is None:
        return _TraceDiagram(View(trace), len(captions) - 1).draw("One step of backpropagation")
    stage = min(max(stage, 0), len(captions) - 1)
    return _TraceDiagram(View(trace), stage).draw(captions[stage])


class _TraceDiagram:
    """The layout of a trace at one stage. Column 0 holds the inputs, and column n holds layer n."""

    def __init__(self, trace: View, stage: int) -> None:
        self.trace = trace
        self.stage = stage
        self.layers = trace.layers
        self.depth = len(self.layers)
        self.values = [trace.inputs.ravel(), *(layer.output.ravel() for layer in self.layers)]
        widest = max(map(len, self.values))
        if widest > MAX_TRACED_NEURONS or self.depth > MAX_TRACED_LAYERS:
            raise InvalidArgument(
                f"{counted(self.depth, 'layer')} up to {widest:,} wide would not be readable in a diagram of "
                f"a trace; the limit is {MAX_TRACED_LAYERS} layers, each {MAX_TRACED_NEURONS} wide",
                "layers",
            )
        # The stages are the input, each layer forward, the loss, each layer backward and the update.
        self.loss_stage = self.depth + 1
        self.shows_loss = stage >= self.loss_stage
        self.shows_update = stage > self.loss_stage + self.depth

        self.is_labelled = widest <= _MAX_LABELLED_NEURONS
        if self.is_labelled:
            self.radius = 31
            gap = 140
            spacing = max(330, 100 * (max(map(len, self.values[1:])) + 1))
        else:
            self.radius = 21
            gap = 66
            spacing = 330
        left = 56 + _width(trace.input_names)
        self.height = gap * widest
        self.centres = [
            _column(left + spacing * n, len(column), gap, self.height) for n, column in enumerate(self.values)
        ]

    def draw(self, caption: str) -> str:
        shapes = []
        for layer, sources, targets in zip(self.layers, self.centres, self.centres[1:], strict=False):
            shapes += _weights(layer, sources, targets, self.is_labelled, self.shows_update)
        shapes += self._neurons()
        shapes += self._biases_and_deltas()
        shapes += self._input_labels()
        shapes += self._output_labels()

        if self.shows_loss:
            caption += f" · loss {number(self.trace.loss)}"
        if self.shows_update:
            caption += f" · rate {number(self.trace.learning_rate)}"
        width = self.centres[-1][0][0] + 50 + max(160, _width(self.trace.output_names))
        bottom = _TOP_MARGIN + self.height + 16
        shapes.append(_text(width / 2, bottom + 18, caption, font_weight=600))
        shapes += _legend(width / 2, bottom + 44)
        return _document(shapes, width, bottom + 66, caption)

    def _neurons(self) -> Iterator[str]:
        digits = 4 if self.is_labelled else 2
        for n, points in enumerate(self.centres):
            activation = self.layers[n - 1].activation if n else ""
            yield from _heading(points[0][0], layer_name(n, self.depth), activation)
            fill = _NEURON if 0 < n <= self.stage else _INPUT
            for (x, y), value in zip(points, self.values[n], strict=True):
                yield _tag("circle", cx=x, cy=y, r=self.radius, fill=fill)
                label = number(value, digits) if n <= self.stage else "?"
                font_size = min(13.0, 2.6 * self.radius / len(label))
                yield _text(x, y, label, fill="#fff", font_size=font_size, font_weight=600)

    def _biases_and_deltas(self) -> Iterator[str]:
        for n, layer in enumerate(self.layers, 1):
            backward_stage = self.loss_stage + 1 + self.depth - n
            for j, (x, y) in enumerate(self.centres[n]):
                if self.is_labelled and layer.biases is not None and layer.new_biases is not None:
                    bias = _change(layer.biases[j], layer.new_biases[j], self.shows_update)
                    yield _text(x, y - self.radius - 13, f"bias {bias}", font_size=12)
                if self.stage >= backward_stage:
                    delta = f"δ {number(layer.delta[j])}"
                    yield _text(x, y + self.radius + 12, delta, fill=_ERROR, font_size=12, font_weight=600)

    def _input_labels(self) -> Iterator[str]:
        for (x, y), name in zip(self.centres[0], self.trace.input_names, strict=False):
            yield _name(x - self.radius - 8, y, name, "end")

    def _output_labels(self) -> Iterator[str]:
        names = self.trace.output_names
        for j, (x, y) in enumerate(self.centres[-1]):
            lines = []
            if j < len(names):
                lines.append((names[j], _INK))
            if self.shows_loss:
                lines.append((f"target {number(self.trace.targets[j])}", _INK))
            if self.shows_update:
                lines.append((f"after the step {number(self.trace.output_after_step[j])}", _NEURON))
            top = y - 8 * (len(lines) - 1)
            for row, (text, colour) in enumerate(lines):
                yield _name(x + self.radius + 12, top + 16 * row, text, "start", colour)


def layer_name(number: int, layers: int) -> str:
    """What to call column `number` of a network; the inputs are column 0."""
    if number in (0, layers):
        return "output" if number else "input"
    return "hidden" if layers == 2 else f"hidden {number}"


def _weights(
    layer: View, sources: list[Point], targets: list[Point], is_labelled: bool, is_updated: bool
) -> list[str]:
    weights = layer.weights
    new_weights = layer.new_weights
    largest = np.abs(weights).max()
    # Labels that sit this far along their lines are evenly spaced within a layer.
    share = 1 / (len(targets) + 1)
    lines = []
    labels = []
    for i, start in enumerate(sources):
        for j, end in enumerate(targets):
            lines.append(_edge(start, end, weights[i, j], largest))
            if is_labelled:
                x, y = (a + share * (b - a) for a, b in zip(start, end, strict=True))
                label = _change(weights[i, j], new_weights[i, j], is_updated)
                half = 3.2 * len(label) + 8
                fill = _colour(weights[i, j])
                labels.append(_tag("rect", x=x - half, y=y - 10, width=2 * half, height=20, rx=10, fill=fill))
                labels.append(_text(x, y, label, fill="#fff", font_size=11))
    return lines + labels


def _change(old: float, new: float, is_updated: bool) -> str:
    return f"{number(old)} → {number(new)}" if is_updated and number(old) != number(new) else number(old)


def _legend(middle: float, y: float) -> list[str]:
    entries = [
        ("positive weight", _POSITIVE),
        ("negative weight", _NEGATIVE),
        ("output", _NEURON),
        ("δ = d loss / d net input", _ERROR),
    ]
    shapes = []
    x = middle - 250
    for label, colour in entries:
        shapes.append(_tag("circle", cx=x, cy=y, r=5, fill=colour))
        shapes.append(_text(x + 10, y, label, text_anchor="start", font_size=12))
        x += 6.4 * len(label) + 36
    return shapes


def _slots(size: int) -> list[int | None]:
    """The neurons to draw. None stands for all that are left out."""
    if size <= _MAX_DRAWN_NEURONS:
        return [*range(size)]
    return [*range(_MAX_DRAWN_NEURONS - 3), None, size - 2, size - 1]


def _column(x: float, size: int, gap: float, height: float) -> list[Point]:
    return [(x, _TOP_MARGIN + height / 2 + gap * (index - (size - 1) / 2)) for index in range(size)]


def _width(names: Sequence[str]) -> float:
    return _CHARACTER_WIDTH * max((len(_label(name)) for name in names), default=0)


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
