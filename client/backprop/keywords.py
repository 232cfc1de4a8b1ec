"""The options of reading, training and predicting. Each entry defines a keyword, a flag and a form field.

A new option is a field in `protos/` and one entry here. Nothing heavy is imported, since `--help` needs this.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_args

ColumnName = str | int
Word = str | float
WordsByColumn = Mapping[Any, Word | Sequence[Word]]

_SECONDS = {"w": 7 * 86_400, "d": 86_400, "h": 3600, "m": 60, "s": 1}


class Syntax(NamedTuple):
    """How an option is written as text.

    `parse` takes one text for each time that the option was given. It raises ValueError for a bad one.
    """

    placeholder: str
    parse: Callable[[Sequence[str]], Any]
    repeats: bool = False


def _parse_int(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a whole number") from None


def _parse_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def numbers(kind: Callable[[str], Any], text: str) -> list[Any]:
    try:
        return [kind(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{text!r} is not a list of numbers separated by commas") from None


def _kinds(texts: Sequence[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise ValueError(f"{text!r} is not COLUMN=KIND")
    # A column's name may hold "=", and a kind never does.
    return {column: kind for column, _, kind in (text.rpartition("=") for text in texts)}


def _missing(texts: Sequence[str]) -> list[str | dict[str, str]]:
    """Parse WORD or COLUMN=WORD. A backslash escapes an "=" that is part of either."""
    parsed: list[str | dict[str, str]] = []
    for text in texts:
        parts = [part.replace("\\=", "=") for part in re.split(r"(?<=[^\\])=", text, maxsplit=1)]
        if len(parts) == 2:
            column, word = parts
            parsed.append({column: word})
        else:
            parsed.append(parts[0])
    return parsed


def seconds(text: str) -> float:
    """Parse a duration, such as "90", "90s", "10m", "1h30m", "30d" or "8w"."""
    part = r"(\d+\.?\d*|\.\d+) ?(w|d|h|min|m|s) ?"
    if re.fullmatch(f"(?:{part})+", text):
        return sum(float(amount) * _SECONDS[unit[0]] for amount, unit in re.findall(part, text))
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a duration, such as 90s, 10m, 1h or 30d") from None


def choice_separator(name: str) -> str:
    """The separator of a range's choices: a comma, or a slash if the option's own values hold commas."""
    return "/" if name in OPTIONS and "," in OPTIONS[name].about.syntax.placeholder else ","


def _ranges(texts: Sequence[str]) -> dict[str, Any]:
    ranges: dict[str, Any] = {}
    for text in texts:
        name, _, allowed = (part.strip() for part in text.partition("="))
        name = name.replace("-", "_")
        if not allowed or name not in options_of(NetworkOptions):
            raise ValueError(f"{text!r} is not OPTION=LOW..HIGH or OPTION=A,B for a training option")
        if ".." in allowed:
            low, _, high = allowed.partition("..")
            ranges[name] = (_parse_float(low), _parse_float(high))
        else:
            parse = OPTIONS[name].about.syntax.parse
            ranges[name] = [parse([choice.strip()]) for choice in allowed.split(choice_separator(name))]
    return ranges


def single(placeholder: str, parse: Callable[[str], Any] = str) -> Syntax:
    """The syntax of an option with one value. If it is given several times, the last one wins."""
    return Syntax(placeholder, lambda texts: parse(texts[-1]))


INTEGER = single("N", _parse_int)
FLOAT = single("X", _parse_float)
NAME = single("NAME")
COLUMN = single("COLUMN")
TEXT = single("TEXT")
SWITCH = single("", lambda text: text.lower() in ("true", "yes"))
TIME = single("TIME", seconds)
_RANGES = Syntax("OPTION=VALUES", _ranges, repeats=True)
COLUMNS = Syntax("COLUMN", list, repeats=True)
_KINDS = Syntax("COLUMN=KIND", _kinds, repeats=True)
_MISSING = Syntax("[COLUMN=]WORD", _missing, repeats=True)
_LINES = Syntax("N,N", lambda texts: numbers(int, ",".join(texts)), repeats=True)
_SEPARATOR = single("CHAR", lambda text: {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text))
_WIDTHS = single("N,N", lambda text: [] if text == "none" else numbers(int, text))
_BATCH = single("N|full", lambda text: int(text) if text.isdecimal() else text)


class OptionInfo(NamedTuple):
    """An option's syntax and help.

    Set `flag` only if it differs from the keyword with dashes, and `choices` only if no enum lists them.
    """

    syntax: Syntax
    help: str
    flag: str = ""
    choices: Sequence[str] = ()


class FileOptions(TypedDict, total=False):
    """Overrides for how a table is read."""

    kinds: Annotated[
        Mapping[Any, str] | None,
        OptionInfo(_KINDS, "Read a column as number, category, boolean, date, time, id or text.", "--kind"),
    ]
    drop: Annotated[ColumnName | Sequence[ColumnName] | None, OptionInfo(COLUMNS, "Leave a column out.")]
    header: Annotated[bool | None, OptionInfo(SWITCH, "Whether the first row names the columns.")]
    separator: Annotated[str | None, OptionInfo(_SEPARATOR, "The character between cells, or tab or space.")]
    encoding: Annotated[str | None, OptionInfo(NAME, "The text encoding, such as cp1252.")]
    decimal: Annotated[str | None, OptionInfo(single("CHAR"), "The decimal mark: . or ,")]
    day_first: Annotated[
        bool | None, OptionInfo(SWITCH, "Whether 01/02/2024 is 1 February.", "--day-first/--month-first")
    ]
    missing: Annotated[
        Word | WordsByColumn | Sequence[Word | WordsByColumn] | None,
        OptionInfo(_MISSING, "A text that means a missing value, in one column or in all."),
    ]
    skip_rows: Annotated[
        Sequence[int] | None, OptionInfo(_LINES, "Lines to leave out, from 1; -1 is the last.")
    ]
    sheet: Annotated[str | None, OptionInfo(NAME, "The sheet of a workbook, or the array of an .npz file.")]


class NetworkOptions(TypedDict, total=False):
    """The network and its training. The preset fills in options that are left out or None."""

    task: Annotated[
        str | None,
        OptionInfo(
            NAME, "The task; inferred from the target by default.", choices=("classification", "regression")
        ),
    ]
    preset: Annotated[
        str | None, OptionInfo(NAME, "The defaults for options that are not set; auto by default.")
    ]
    time: Annotated[
        ColumnName | None, OptionInfo(COLUMN, "Each row's event time. The latest rows are held out.")
    ]
    series: Annotated[
        ColumnName | Sequence[ColumnName] | None,
        OptionInfo(COLUMNS, "A column that names each row's series, such as a store; found by default."),
    ]
    horizon: Annotated[
        int | str | None,
        OptionInfo(single("N|TIME"), "How far ahead to forecast: in periods, or as 48h, 4w or 6mo."),
    ]
    group: Annotated[
        ColumnName | None,
        OptionInfo(COLUMN, "An id, such as a customer's, whose rows are never split apart."),
    ]
    split: Annotated[str | None, OptionInfo(NAME, "How rows are held out; chosen from the table by default.")]
    folds: Annotated[int | None, OptionInfo(INTEGER, "Cross-validate with this many folds.")]
    refit: Annotated[
        bool | None, OptionInfo(SWITCH, "Whether the published model also trains on held-out rows.")
    ]
    budget: Annotated[
        float | str | None, OptionInfo(TIME, "Search hyperparameters for this long, such as 10m.")
    ]
    trials: Annotated[int | None, OptionInfo(INTEGER, "Search hyperparameters for this many trials.")]
    ranges: Annotated[
        Mapping[str, Any] | None,
        OptionInfo(
            _RANGES, "What a search may try: dropout=0..0.3, bins=0,8 or hidden=64/128,64.", "--range"
        ),
    ]
    hidden: Annotated[
        int | Sequence[int] | None, OptionInfo(_WIDTHS, "The width of each hidden layer, or none.")
    ]
    epochs: Annotated[int | None, OptionInfo(INTEGER, "Passes over the training rows.")]
    steps: Annotated[int | None, OptionInfo(INTEGER, "The length of training in steps, in place of epochs.")]
    time_limit: Annotated[
        float | str | None,
        OptionInfo(TIME, "Stop after this long, such as 5m, and publish the best model so far."),
    ]
    seed: Annotated[int | None, OptionInfo(INTEGER, "The random seed. The same seed gives the same model.")]
    validation_fraction: Annotated[float | None, OptionInfo(FLOAT, "The share of rows that are held out.")]
    patience: Annotated[
        int | None,
        OptionInfo(INTEGER, "Stop early after this many epochs without improvement; 0 means never."),
    ]
    class_weight: Annotated[str | None, OptionInfo(NAME, "Weight rows so that each class counts the same.")]
    positive: Annotated[Word | None, OptionInfo(TEXT, "The positive class of a binary target.")]
    optimize: Annotated[
        str | None,
        OptionInfo(
            TEXT, "Tune the decision threshold for f1, recall=X, precision=X or cost=MISS:FALSE_ALARM."
        ),
    ]
    members: Annotated[int | None, OptionInfo(INTEGER, "How many networks are trained and averaged.")]
    activation: Annotated[str | None, OptionInfo(NAME, "The hidden layers' activation.")]
    output_activation: Annotated[str | None, OptionInfo(NAME, "The last layer's activation.")]
    biases: Annotated[bool | None, OptionInfo(SWITCH, "Whether neurons have biases.")]
    init: Annotated[str | None, OptionInfo(NAME, "How weights are initialised.")]
    layers: Sequence[Any] | None  # Each a backprop.Layer. The command reads them from a file.
    loss: Annotated[str | None, OptionInfo(NAME, "The loss function.")]
    optimizer: Annotated[str | None, OptionInfo(NAME, "The optimizer.")]
    learning_rate: Annotated[
        float | None, OptionInfo(FLOAT, "The peak learning rate, reached after warm-up.")
    ]
    momentum: Annotated[float | None, OptionInfo(FLOAT, "The decay of momentum, or of Adam's first moment.")]
    beta2: Annotated[float | None, OptionInfo(FLOAT, "The decay of Adam's second moment.")]
    schedule: Annotated[str | None, OptionInfo(NAME, "The learning rate schedule after warm-up.")]
    warmup: Annotated[
        float | None, OptionInfo(FLOAT, "The share of steps over which the rate rises from zero.")
    ]
    decay_epochs: Annotated[int | None, OptionInfo(INTEGER, "Epochs between the drops of a step schedule.")]
    decay_factor: Annotated[float | None, OptionInfo(FLOAT, "What a step schedule multiplies the rate by.")]
    dropout: Annotated[float | None, OptionInfo(FLOAT, "The dropout probability of hidden neurons.")]
    weight_decay: Annotated[float | None, OptionInfo(FLOAT, "How strongly weights are pulled towards zero.")]
    clip_norm: Annotated[
        float | None, OptionInfo(FLOAT, "Clip gradients to this norm; 0 turns clipping off.")
    ]
    batch_size: Annotated[int | Literal["full"] | None, OptionInfo(_BATCH, "Rows in each training step.")]
    order: Annotated[str | None, OptionInfo(NAME, "The order in which rows are trained on.")]
    scaling: Annotated[str | None, OptionInfo(NAME, "How numeric inputs are scaled.")]
    embedding: Annotated[
        int | None, OptionInfo(INTEGER, "Each column's embedding size; 0 means one-hot inputs.")
    ]
    bins: Annotated[
        int | None,
        OptionInfo(INTEGER, "Bins in each number's piecewise-linear embedding; 0 means no embedding."),
    ]
    embedding_rate: Annotated[
        float | None, OptionInfo(FLOAT, "The learning rate of embeddings, as a multiple of the network's.")
    ]
    linear_path: Annotated[
        bool | None, OptionInfo(SWITCH, "Whether a regression may add a linear function of its numbers.")
    ]
    text_embedding: Annotated[
        int | None, OptionInfo(INTEGER, "The text embedding's size; 0 leaves text out.")
    ]
    text_dropout: Annotated[float | None, OptionInfo(FLOAT, "The dropout probability of a text's terms.")]
    text_rate: Annotated[float | None, OptionInfo(FLOAT, "The learning rate of a text's terms.")]
    label_smoothing: Annotated[
        float | None, OptionInfo(FLOAT, "The share of a label spread over all classes.")
    ]
    averaging: Annotated[
        float | None, OptionInfo(FLOAT, "The share of steps over which weights are averaged.")
    ]
    sparsity: Annotated[float | None, OptionInfo(FLOAT, "The group lasso penalty on each column's weights.")]
    dtype: Annotated[
        str | None,
        OptionInfo(
            NAME,
            "The floating-point type. bfloat16 speeds up wide layers.",
            choices=("float32", "float64", "bfloat16"),
        ),
    ]
    threads: Annotated[int | None, OptionInfo(INTEGER, "The maximum number of training threads.")]


class TrainOptions(NetworkOptions, FileOptions, total=False):
    """All the options of `train`."""


class UploadOptions(FileOptions, total=False):
    read_like: Annotated[Any, OptionInfo(NAME, "Read each column as this dataset or model read it.")]


class ResetOptions(TypedDict, total=False):
    reset: Annotated[
        str | Sequence[str] | None,
        OptionInfo(
            Syntax("OPTION", list, repeats=True), "Put an option back to its default, such as optimize."
        ),
    ]


class RetrainOptions(TrainOptions, ResetOptions, total=False):
    """All the options of `retrain`."""


class AnswerOptions(TypedDict, total=False):
    """The options of `predict` that every kind of data takes."""

    threshold: Annotated[float | None, OptionInfo(FLOAT, "A row is positive at this probability or above.")]
    interval: Annotated[
        float | None, OptionInfo(FLOAT, "Add a prediction interval of this coverage, such as 0.9.")
    ]
    explain: bool | None
    monitor: Annotated[
        bool | None, OptionInfo(SWITCH, "Count the rows for drift, and log them. Turn it off for tests.")
    ]


class PredictOptions(AnswerOptions, FileOptions, total=False):
    """All the options of `predict`."""


class Option(NamedTuple):
    name: str
    about: OptionInfo

    @property
    def flags(self) -> list[str]:
        """The flag, and for a switch the one that turns it off."""
        dashed = self.name.replace("_", "-")
        usual = f"--{dashed}/--no-{dashed}" if self.about.syntax is SWITCH else f"--{dashed}"
        return (self.about.flag or usual).split("/")

    @property
    def label(self) -> str:
        return self.name.replace("_", " ").capitalize()

    @property
    def choices(self) -> Sequence[str]:
        from backprop.enums import enum_names
        from backprop.v1 import TrainingSpec

        if self.about.choices:
            return self.about.choices
        field = TrainingSpec.DESCRIPTOR.fields_by_name.get(self.name)
        if field and field.enum_type:
            return list(enum_names(field.enum_type).values())
        return []


def options_of(keywords: Any) -> dict[str, Option]:
    """The keywords of a TypedDict that can be written as text, by name."""
    described = {name: get_args(hint)[-1] for name, hint in keywords.__annotations__.items()}
    return {name: Option(name, about) for name, about in described.items() if isinstance(about, OptionInfo)}


OPTIONS = options_of(RetrainOptions) | options_of(UploadOptions) | options_of(AnswerOptions)
