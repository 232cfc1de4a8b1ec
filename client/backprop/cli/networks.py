"""`backprop describe` and `backprop trace`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from backprop.cli import flags
from backprop.cli.context import connect, print_result, shared_flags
from backprop.cli.output import bold, key_values, paragraphs, print_stderr, table
from backprop.data.new_file import NewFile
from backprop.data.urls import is_url, shown
from backprop.text import number, printable, shorten

if TYPE_CHECKING:
    from backprop.networks import Description, LayerDescription, Trace

_svg = click.option("--svg", type=click.Path(dir_okay=False), help="Also write an SVG diagram to this file.")


@click.command()
@click.argument("model")
@click.option("--neurons", is_flag=True, help="Show each neuron's weights and bias.")
@flags.member
@_svg
@shared_flags
def describe(model: str, svg: str | None, **options: Any) -> None:
    """Show a model's layers, inputs and outputs."""
    bp = connect()
    version = bp.models.version(model)
    network = bp.describe(version, **options)
    _draw(network, svg)
    print_result(network, lambda: f"{bold(version.name)}\n{_network_summary(network)}")


@click.command()
@click.argument("network")
@click.option("--inputs", metavar="X,X", callback=flags.parse_floats, help="The sample's inputs.")
@click.option("--targets", metavar="X,X", callback=flags.parse_floats, help="The sample's target outputs.")
@click.option(
    "--set",
    "row",
    metavar="COLUMN=VALUE",
    multiple=True,
    callback=flags.parse_pairs,
    help="One cell of a labelled row, for a stored model. Replaces --inputs and --targets. Repeatable.",
)
@click.option("--loss", metavar="NAME", help="The loss to differentiate.")
@click.option("--learning-rate", type=float, metavar="X", help="The learning rate of the step.")
@click.option("--check", is_flag=True, help="Compare each gradient with a numerical one.")
@flags.member
@_svg
@shared_flags
def trace(network: str, row: dict[str, str] | None, svg: str | None, **options: Any) -> None:
    """Walk through one step of backpropagation, with the numbers filled in. Nothing is changed.

    NETWORK is a stored model, or a .json file (- for stdin) with "layers", each of "weights", "biases" and
    "activation". The file may also hold "inputs", "targets", "loss" and "learning_rate".
    """
    bp = connect()
    from backprop.cli.walkthrough import GRADIENT_TOLERANCE, gradient_gap, walk_through

    layers: Any = network
    if network == "-" or shown(network).lower().endswith(".json"):
        stored = flags.json_file(click.get_current_context(), None, network)
        if not isinstance(stored, dict):
            stored = {"layers": stored}
        layers = stored.get("layers")
        if not isinstance(layers, list):
            raise click.UsageError(f'{shown(network)!r} has no list of "layers".')
        # Flags override the file.
        options = {name: stored.get(name) if given is None else given for name, given in options.items()}
    if row and (options["inputs"] or options["targets"]):
        raise click.UsageError("Give the sample by --set, or by --inputs and --targets, not both.")
    if not row and (options["inputs"] is None or options["targets"] is None):
        raise click.UsageError(
            "Give a sample: --inputs 0,1 --targets 1, or --set COLUMN=VALUE for each column."
        )
    step = bp.trace(layers, **{**options, "inputs": row or options["inputs"]})
    _draw(step, svg)
    print_result(step, lambda: walk_through(step))
    if options["check"] and not gradient_gap(step) <= GRADIENT_TOLERANCE:  # NaN fails too.
        raise click.ClickException("the gradients differ from the numerical ones")


def _draw(subject: "Description | Trace", path: str | None) -> None:
    if not path:
        return
    if is_url(path):
        with NewFile(path, "svg") as file:
            file.write(subject.svg().encode())
            file.publish()
    else:  # in place, since it may be a device such as /dev/stdout
        Path(path).write_text(subject.svg(), encoding="utf-8")
    print_stderr(printable(f"Wrote {shown(path)}"))


def _network_summary(network: "Description") -> str:
    from backprop.diagrams import layer_name

    about: dict[str, object] = {
        "inputs": shorten(", ".join(network.inputs), 400),
        "outputs": shorten(", ".join(network.outputs), 400),
        "ensemble": f"the mean of {network.members} such networks" if network.members > 1 else "",
        "parameters": f"{network.parameter_count:,}",
    }
    rows = []
    weight_tables = []
    for position, layer in enumerate(network.layers, 1):
        name = layer_name(position, len(network.layers))
        biases = "yes" if layer.has_biases else "no"
        rows.append(
            [name, layer.inputs, layer.neurons, layer.activation, biases, f"{layer.parameter_count:,}"]
        )
        input_names = network.features if position == 1 else []
        weight_tables.append(_weight_table(name, layer, input_names))
    header = ["layer", "inputs", "neurons", "activation", "biases", "parameters"]
    return paragraphs(key_values(about), table(header, rows, right=[1, 2, 5]), *weight_tables)


def _weight_table(title: str, layer: "LayerDescription", input_names: list[str]) -> str:
    """A row for each neuron. Empty if the weights were not asked for."""
    weights = layer.weights
    if weights is None:
        return ""
    biases = layer.biases
    labels = [shorten(name, 20) for name in input_names] or [f"w{i + 1}" for i in range(layer.inputs)]
    rows = []
    for neuron, incoming in enumerate(weights.T.tolist()):
        bias = "" if biases is None else number(biases[neuron], 6)
        rows.append([f"neuron {neuron + 1}", bias, *(number(weight, 6) for weight in incoming)])
    return table([title, "bias", *labels], rows, right=range(1, layer.inputs + 2))
