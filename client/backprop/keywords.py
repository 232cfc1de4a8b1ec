"""The options of reading and training, each written once: as a keyword, a flag and a field of a form.

A new option is a field in `protos/` and one entry here. Nothing heavy is imported, since `--help` needs this.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_args

ColumnName = str | int
Word = str | float
WordsByColumn = Mapping[Any, Word | Sequence[Word]]


class Syntax(NamedTuple):
    """How an option is typed. `parse` takes the text of each time that it was given, or raises ValueError."""

    placeholder: str
    parse: Callable[[Sequence[str]], Any]
    repeats: bool = False


def _whole(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a whole number") from None


def _real(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def numbers(kind: Callable[[str], Any], text: str) -> list[Any]:
    try:
        return [kind(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{text!r} is not numbers with commas between them") from None


def _kinds(texts: Sequence[str]) -> dict[str, str]:
    if lone := [text for text in texts if "=" not in text]:
        raise ValueError(f"{lone[0]!r} is not COLUMN=KIND")
    # A column's name may hold "=", and a kind never does.
    return {column: kind for column, _, kind in (text.rpartition("=") for text in texts)}


def _missing(texts: Sequence[str]) -> list[str | dict[str, str]]:
    """WORD or COLUMN=WORD. A backslash keeps an "=" that is part of either."""
    parts = (
        [part.replace("\\=", "=") for part in re.split(r"(?<=[^\\])=", text, maxsplit=1)] for text in texts
    )
    return [{first: word[0]} if word else first for first, *word in parts]


def seconds(text: str) -> float:
    """Of "90", "90s", "10m" or "1h30m"."""
    part = r"(\d+\.?\d*|\.\d+) ?(h|min|m|s) ?"
    if re.fullmatch(f"(?:{part})+", text):
        return sum(
            float(amount) * {"h": 3600, "m": 60, "s": 1}[unit[0]] for amount, unit in re.findall(part, text)
        )
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time, such as 90s, 10m or 1h") from None


def choice_mark(name: str) -> str:
    """What stands between a range's choices: a comma, unless the option's own values hold commas."""
    return "/" if name in OPTIONS and "," in OPTIONS[name].about.syntax.placeholder else ","


def _ranges(texts: Sequence[str]) -> dict[str, Any]:
    ranges: dict[str, Any] = {}
    for text in texts:
        name, _, allowed = (part.strip() for part in text.partition("="))
        name = name.replace("-", "_")
        if not allowed or name not in options_of(NetworkOptions):
            raise ValueError(f"{text!r} is not an option of training with LOW..HIGH or with choices A,B")
        low, dots, high = allowed.partition("..")
        parse, choices = OPTIONS[name].about.syntax.parse, allowed.split(choice_mark(name))
        ranges[name] = (_real(low), _real(high)) if dots else [parse([choice.strip()]) for choice in choices]
    return ranges


def single(placeholder: str, parse: Callable[[str], Any] = str) -> Syntax:
    return Syntax(placeholder, lambda texts: parse(texts[-1]))


WHOLE, REAL = single("N", _whole), single("X", _real)
NAME, COLUMN, TEXT = single("NAME"), single("COLUMN"), single("TEXT")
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


class About(NamedTuple):
    """`flag` is set only where it is not the keyword with dashes, and `choices` where no enum has them."""

    syntax: Syntax
    help: str
    flag: str = ""
    choices: Sequence[str] = ()


class FileOptions(TypedDict, total=False):
    """Settles what a table leaves ambiguous."""

    kinds: Annotated[
        Mapping[Any, str] | None,
        About(_KINDS, "Read a column as number, category, boolean, date, time, id or text.", "--kind"),
    ]
    drop: Annotated[ColumnName | Sequence[ColumnName] | None, About(COLUMNS, "Leave a column out.")]
    header: Annotated[bool | None, About(SWITCH, "Whether the first row names the columns.")]
    separator: Annotated[str | None, About(_SEPARATOR, "The character between cells, or tab or space.")]
    encoding: Annotated[str | None, About(NAME, "The text encoding, such as cp1252.")]
    decimal: Annotated[str | None, About(single("CHAR"), "The decimal mark: . or ,")]
    day_first: Annotated[
        bool | None, About(SWITCH, "Whether 01/02/2024 is in February.", "--day-first/--month-first")
    ]
    missing: Annotated[
        Word | WordsByColumn | Sequence[Word | WordsByColumn] | None,
        About(_MISSING, "A text that means a missing value, in one column or in all."),
    ]
    skip_rows: Annotated[Sequence[int] | None, About(_LINES, "Lines to leave out, from 1; -1 is the last.")]
    sheet: Annotated[str | None, About(NAME, "The sheet of a workbook, or the array of an .npz file.")]


class NetworkOptions(TypedDict, total=False):
    """A network, and how it learns. The preset fills in what is left out or None."""

    task: Annotated[
        str | None,
        About(NAME, "The kind of answer, if not inferred.", choices=("classification", "regression")),
    ]
    preset: Annotated[str | None, About(NAME, "Fills in all that is left unset; auto by default.")]
    time: Annotated[ColumnName | None, About(COLUMN, "When each row happened. The latest are held out.")]
    group: Annotated[ColumnName | None, About(COLUMN, "Whose each row is. Their rows stay together.")]
    split: Annotated[str | None, About(NAME, "How rows are held out, if not chosen from the table.")]
    folds: Annotated[int | None, About(WHOLE, "Cross-validate: score every row once, in so many folds.")]
    refit: Annotated[bool | None, About(SWITCH, "Whether the published model learns from held-out rows too.")]
    budget: Annotated[float | str | None, About(TIME, "Search for a better model for so long, such as 10m.")]
    trials: Annotated[int | None, About(WHOLE, "Search for a better model, in so many trials.")]
    ranges: Annotated[
        Mapping[str, Any] | None,
        About(_RANGES, "What a search may try: dropout=0..0.3, bins=0,8 or hidden=64/128,64.", "--range"),
    ]
    hidden: Annotated[int | Sequence[int] | None, About(_WIDTHS, "The width of each hidden layer, or none.")]
    epochs: Annotated[int | None, About(WHOLE, "Passes over the training rows.")]
    steps: Annotated[int | None, About(WHOLE, "The length of training in steps, in place of epochs.")]
    time_limit: Annotated[
        float | str | None, About(TIME, "When to publish the best model so far, such as 5m.")
    ]
    seed: Annotated[int | None, About(WHOLE, "The same seed gives the same model.")]
    validation_fraction: Annotated[float | None, About(REAL, "The share of rows that are held out.")]
    patience: Annotated[int | None, About(WHOLE, "Epochs without a gain before stopping; 0 means never.")]
    class_weight: Annotated[str | None, About(NAME, "Makes each class count the same.")]
    positive: Annotated[Word | None, About(TEXT, "Of two classes, the one to find.")]
    optimize: Annotated[str | None, About(TEXT, "Choose a threshold: f1, recall=X, precision=X or cost=M:F.")]
    members: Annotated[int | None, About(WHOLE, "How many networks are trained and averaged.")]
    activation: Annotated[str | None, About(NAME, "The hidden layers' activation.")]
    output_activation: Annotated[str | None, About(NAME, "The last layer's activation.")]
    biases: Annotated[bool | None, About(SWITCH, "Whether neurons have biases.")]
    init: Annotated[str | None, About(NAME, "How starting weights are drawn.")]
    layers: Sequence[Any] | None  # Each a backprop.Layer. The command reads them from a file.
    loss: Annotated[str | None, About(NAME, "What to minimise.")]
    optimizer: Annotated[str | None, About(NAME, "How gradients change the weights.")]
    learning_rate: Annotated[float | None, About(REAL, "The rate at the end of warm-up.")]
    momentum: Annotated[float | None, About(REAL, "The decay of momentum, or of Adam's first moment.")]
    beta2: Annotated[float | None, About(REAL, "The decay of Adam's second moment.")]
    schedule: Annotated[str | None, About(NAME, "How the rate changes after warm-up.")]
    warmup: Annotated[float | None, About(REAL, "The share of steps over which the rate rises from zero.")]
    decay_epochs: Annotated[int | None, About(WHOLE, "Epochs between the drops of a step schedule.")]
    decay_factor: Annotated[float | None, About(REAL, "What a step schedule multiplies the rate by.")]
    dropout: Annotated[float | None, About(REAL, "The chance that a hidden neuron is left out.")]
    weight_decay: Annotated[float | None, About(REAL, "How strongly weights are pulled towards zero.")]
    clip_norm: Annotated[float | None, About(REAL, "The longest gradient of a step; 0 means no limit.")]
    batch_size: Annotated[int | Literal["full"] | None, About(_BATCH, "Rows in a step.")]
    order: Annotated[str | None, About(NAME, "The order of the rows.")]
    scaling: Annotated[str | None, About(NAME, "How numbers are prepared.")]
    embedding: Annotated[int | None, About(WHOLE, "Learnt values for each column; 0 means one-hot inputs.")]
    bins: Annotated[int | None, About(WHOLE, "Pieces in each number's embedding; 0 means no embedding.")]
    embedding_rate: Annotated[float | None, About(REAL, "Embeddings' learning rate, over the network's.")]
    text_embedding: Annotated[int | None, About(WHOLE, "Learnt values for a row's texts; 0 leaves text out.")]
    text_dropout: Annotated[float | None, About(REAL, "The chance that a term of a text is left out.")]
    text_rate: Annotated[float | None, About(REAL, "The learning rate of a text's terms.")]
    label_smoothing: Annotated[float | None, About(REAL, "The share of a label spread over all classes.")]
    averaging: Annotated[float | None, About(REAL, "The share of steps over which weights are averaged.")]
    sparsity: Annotated[float | None, About(REAL, "The pull to zero on all weights of a column together.")]
    dtype: Annotated[
        str | None,
        About(
            NAME,
            "The width of numbers. bfloat16 speeds up wide layers.",
            choices=("float32", "float64", "bfloat16"),
        ),
    ]
    threads: Annotated[int | None, About(WHOLE, "The most threads to train on.")]


class TrainOptions(NetworkOptions, FileOptions, total=False):
    """All the options of `train`."""


class UploadOptions(FileOptions, total=False):
    read_like: Annotated[Any, About(NAME, "A dataset or a model whose way of reading each column to follow.")]


class AnswerOptions(TypedDict, total=False):
    """What a prediction is asked for, beside the answer."""

    threshold: Annotated[float | None, About(REAL, "A row is positive at this probability or above.")]
    interval: Annotated[float | None, About(REAL, "Add bounds that hold with this chance, such as 0.9.")]
    explain: bool | None


class PredictOptions(AnswerOptions, FileOptions, total=False):
    """All the options of `predict`."""


class Option(NamedTuple):
    name: str
    about: About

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

        field = TrainingSpec.DESCRIPTOR.fields_by_name.get(self.name)
        return self.about.choices or (
            list(enum_names(field.enum_type).values()) if field and field.enum_type else []
        )


def options_of(keywords: Any) -> dict[str, Option]:
    """Those of a TypedDict's keywords that can be typed as text."""
    described = {name: get_args(hint)[-1] for name, hint in keywords.__annotations__.items()}
    return {name: Option(name, about) for name, about in described.items() if isinstance(about, About)}


OPTIONS = options_of(TrainOptions) | options_of(UploadOptions) | options_of(AnswerOptions)
