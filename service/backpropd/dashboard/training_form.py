"""The form that trains on a dataset: filled in from a job or an address, and read into a job.

An address names columns, so that it holds for another reading of the table. The form itself gives their
places, since a browser may alter the line breaks in a name.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from starlette.datastructures import QueryParams

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.options import training_spec
from backprop.specs import settings
from backprop.views import View
from backpropd.dashboard import options
from backpropd.dashboard.uploads import whole_number

Choices = Mapping[str, Sequence[str]]

_NAMES = ("model", "start_from", "validation_dataset")
_COLUMN_FIELDS = ("targets", "drop", *options.COLUMNS)
FIELDS = tuple(dict.fromkeys((*_NAMES, *_COLUMN_FIELDS, *options.TRAINING)))


def choices_of(job: pb.Job) -> Choices:
    """What was chosen to ask for this job. Jobs of release 0.1.0 keep only their columns."""
    asked = job.requested_spec
    choices = {name: [text] for name, text in settings(View(asked)).items()}
    choices |= {"targets": [*job.spec.targets], "drop": [*job.spec.drop], "series": [*asked.series]}
    return choices | {name: [getattr(job, name)] for name in _NAMES}


def choices_in(query: QueryParams, names: Iterable[str]) -> Choices:
    return {name: query.getlist(name) for name in names if name in query}


def overlaid(earlier: Choices, later: Choices) -> Choices:
    """An option that may be repeated gains the later values, and any other takes them."""
    choices = dict(earlier)
    for name, texts in later.items():
        repeats = name in options.FIELDS and options.FIELDS[name].about.syntax.repeats
        choices[name] = [*dict.fromkeys([*earlier.get(name, ()), *texts])] if repeats else texts
    return choices


def as_form(choices: Choices) -> QueryParams:
    return QueryParams([(name, text) for name, texts in choices.items() for text in texts])


def with_places(choices: Choices, dataset: pb.Dataset) -> Choices:
    """Columns that the dataset does not have are left out."""
    places = {column.name: str(place) for place, column in enumerate(dataset.columns)}
    return {
        name: [places[text] for text in texts if text in places] if name in _COLUMN_FIELDS else texts
        for name, texts in choices.items()
    }


def job_of(form: QueryParams, dataset: pb.Dataset) -> pb.Job:
    chosen = options.parse(form, options.TRAINING)
    for field in ("targets", "drop"):
        chosen[field] = [_column_at(dataset, place, field) for place in form.getlist(field) if place]
    for field in options.COLUMNS:
        chosen[field] = _column_at(dataset, form[field], field) if form.get(field) else None
    names: dict[str, Any] = {field: form.get(field, "").strip() for field in _NAMES}
    return pb.Job(dataset=dataset.name, spec=training_spec(chosen), **names)


def _column_at(dataset: pb.Dataset, place: str, field: str) -> str:
    if str(whole_number(place)) != place or int(place) >= len(dataset.columns):
        raise InvalidArgument(f"the table has no column at place {place[:80]!r}", field)
    return dataset.columns[int(place)].name
