"""The flags that several commands share, and those of training. Each has the name of the SDK's option."""

from collections.abc import Callable
from typing import Any

import click

from backprop.cli.session import Command


class _Together:
    """Several flags as one decorator."""

    def __init__(self, *flags: Any) -> None:
        self._flags = flags

    def __call__(self, command: Command) -> Command:
        for flag in reversed(self._flags):
            command = flag(command)
        return command


def _flag(names: str, metavar: str, help: str, **more: Any) -> Any:
    """A flag that is None when it is not given, so that the server decides."""
    kind = {"N": int, "X": float}.get(metavar)
    return click.option(*names.split(), metavar=metavar or None, type=kind, default=None, help=help, **more)


def numbers(kind: Callable[[str], Any], **words: Any) -> Any:
    """Reads "64,32", from a flag given once or several times. `words` are other things that it may be."""

    def parse(context: click.Context, flag: click.Parameter, given: Any) -> Any:
        if not given:
            return None
        text = given if isinstance(given, str) else ",".join(given)
        try:
            return words[text] if text in words else [kind(part) for part in text.split(",")]
        except ValueError:
            raise click.BadParameter(f"{text!r} is not numbers with commas between them") from None

    return parse


def pairs(context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not {flag.metavar}")
    # A column's name may hold "=", and a kind never does.
    split = str.rsplit if flag.name == "kinds" else str.split
    return {name: value for name, value in (split(pair, "=", 1) for pair in given)} or None  # noqa: C416


def json_file(context: click.Context, flag: click.Parameter | None, path: str | None) -> Any:
    import orjson

    if path is None:
        return None
    try:
        with click.open_file(path, encoding="utf-8-sig") as file:
            return orjson.loads(file.read())
    except (OSError, ValueError) as error:
        raise click.BadParameter(
            f"cannot read {path!r} as JSON: {getattr(error, 'strerror', error)}"
        ) from None


def _separator(context: click.Context, flag: click.Parameter, given: str | None) -> str | None:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(given or "", given)


def _batch_size(context: click.Context, flag: click.Parameter, given: str | None) -> int | str | None:
    return int(given) if given and given.isdecimal() else given


limit = click.option(
    "--limit",
    type=click.IntRange(0),
    default=100,
    show_default=True,
    metavar="N",
    callback=lambda context, flag, given: given or None,
    help="The most to list, newest first; 0 lists all.",
)

member = click.option("--member", default=0, metavar="N", help="Which network of an ensemble, from 0.")

reading = _Together(
    _flag(
        "--kind kinds",
        "COLUMN=KIND",
        "Read a column as number, category, boolean, date, time, id or text. Repeatable.",
        multiple=True,
        callback=pairs,
    ),
    _flag("--drop", "COLUMN", "Leave a column out. Repeatable.", multiple=True),
    _flag("--header/--no-header", "", "Whether the first row names the columns."),
    _flag("--separator", "CHAR", "The character between cells, or tab or space.", callback=_separator),
    _flag("--encoding", "NAME", "The text encoding, such as cp1252."),
    _flag("--decimal", "CHAR", "The decimal mark: . or ,"),
    _flag("--day-first/--month-first", "", "Whether 01/02/2024 is in February or January."),
    _flag("--missing", "TEXT", "One more text that means a missing value. Repeatable.", multiple=True),
    _flag(
        "--skip-rows",
        "N,N",
        "Lines to leave out, from 1; -1 is the last.",
        multiple=True,
        callback=numbers(int),
    ),
    _flag("--sheet", "NAME", "The sheet of a workbook, or the array of an .npz file."),
)

training = _Together(
    _flag("--task", "NAME", "classification or regression. [default: inferred from the target]"),
    _flag("--preset", "NAME", "auto, plain or textbook: fills in all that is left unset. [default: auto]"),
    _flag("--hidden", "N,N", "The width of each hidden layer, or none.", callback=numbers(int, none=[])),
    _flag("--epochs", "N", "Passes over the training rows."),
    _flag("--steps", "N", "The length of training in steps, in place of --epochs."),
    _flag("--time-limit", "X", "Seconds after which the best model so far is published."),
    _flag("--seed", "N", "The same seed gives the same model."),
    _flag("--start-from", "NAME", "A version or checkpoint to train on from."),
    _flag("--validation", "FILE", "A file or dataset that chooses the best epoch."),
    _flag("--validation-fraction", "X", "The share of rows held out to choose the best epoch."),
    _flag("--patience", "N", "Epochs without improvement before stopping; 0 means never."),
    _flag("--weight", "COLUMN", "The column that holds each row's weight."),
    _flag("--class-weight", "NAME", "balanced makes each class count the same."),
    _flag("--members", "N", "How many networks are trained and averaged."),
    _flag("--activation", "NAME", "relu, leaky_relu, tanh, sigmoid or linear, in the hidden layers."),
    _flag("--output-activation", "NAME", "The last layer's activation: one of those, or softmax."),
    _flag("--biases/--no-biases", "", "Whether neurons have biases."),
    _flag("--init", "NAME", "uniform, xavier or he starting weights."),
    _flag(
        "--layers", "FILE", "Starting layers: a JSON list of weights, biases, activation.", callback=json_file
    ),
    _flag("--loss", "NAME", "squared_error, absolute_error, huber, cross_entropy or binary_log_loss."),
    _flag("--optimizer", "NAME", "sgd, momentum, nesterov, adam or adamw."),
    _flag("--learning-rate", "X", "The rate at the end of warm-up."),
    _flag("--momentum", "X", "The decay of momentum, or of Adam's first moment."),
    _flag("--beta2", "X", "The decay of Adam's second moment."),
    _flag("--schedule", "NAME", "constant, step, linear or cosine."),
    _flag("--warmup", "X", "The share of all steps over which the rate rises from zero."),
    _flag("--decay-epochs", "N", "Epochs between the drops of a step schedule."),
    _flag("--decay-factor", "X", "What a step schedule multiplies the rate by."),
    _flag("--dropout", "X", "The chance that a hidden neuron is left out."),
    _flag("--weight-decay", "X", "How strongly weights are pulled towards zero."),
    _flag("--clip-norm", "X", "The greatest length of a step's gradient; 0 means no limit."),
    _flag("--batch-size", "N|full", "Rows in a step.", callback=_batch_size),
    _flag("--order", "NAME", "shuffled, random or given."),
    _flag("--scaling", "NAME", "raw, standard or robust."),
    _flag("--embedding", "N", "Learnt values for each column; 0 means one-hot and scaled inputs."),
    _flag("--bins", "N", "Pieces in the learnt curve of each number; 0 leaves numbers unembedded."),
    _flag("--embedding-rate", "X", "The learning rate of embeddings, as a multiple of --learning-rate."),
    _flag("--label-smoothing", "X", "The share of each class target that is spread over all classes."),
    _flag("--dtype", "NAME", "float32 or float64."),
    _flag("--threads", "N", "The most threads to train on."),
)
