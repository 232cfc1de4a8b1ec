"""Trains on small tables as a worker does, without a server."""

import numpy as np

from backprop import v1 as pb
from backprop.wire import Cells, Texts
from backpropd.config.limits import Limits
from backpropd.tables import Conformer, read_cells
from backpropd.training import Trainer, resolve_spec

LIMITS = Limits()


def cells(columns):
    def column(values):
        if not any(isinstance(value, str) for value in values):
            return np.asarray(values, np.float64)
        levels = {level: code for code, level in enumerate(dict.fromkeys(filter(None, values)))}
        return Texts(np.array([levels.get(value, -1) for value in values], np.int32), list(map(str, levels)))

    return Cells(columns=[(name, column(values)) for name, values in columns.items()])


class Table:
    def __init__(self, reading_options=(), /, **columns):
        self.columns = columns
        kinds = {name: pb.COLUMN_KIND_CATEGORY for name in columns if name.startswith("category")}
        options = pb.ReadOptions(
            targets=[name for name in columns if name.startswith("y")], kinds=kinds, **dict(reading_options)
        )
        reading = read_cells([cells(columns)], options, LIMITS)
        self.frame = reading.frame
        self.dataset = pb.Dataset(row_count=reading.frame.row_count, columns=reading.columns)

    def plan(self, validation=None, source=None, limits=LIMITS, **options):
        """Columns whose names start with y are the targets."""
        options.setdefault("targets", [name for name in self.columns if name.startswith("y")])
        spec = pb.TrainingSpec(**options)
        return resolve_spec(
            spec, self.dataset, limits, validation=validation and validation.dataset, source=source
        )

    def trainer(self, validation=None, source=None, checkpoint=None, on_threads=1, **options):
        spec, held_out = self.plan(validation, source, **options).spec, validation and validation.frame
        return Trainer(
            spec, self.frame, threads=on_threads, validation=held_out, source=source, checkpoint=checkpoint
        )

    def fit(self, **options):
        return run(self.trainer(**options))

    def batch(self, model, labelled=True):
        return Conformer(model.signature).cells(cells(self.columns), labelled=labelled)

    def predict(self, model):
        return model.predict(self.batch(model, labelled=False).inputs)

    def labels(self, model):
        return [model.signature.targets[0].levels[index] for index in self.predict(model)[0].argmax(axis=1)]


def run(trainer):
    while not trainer.done:
        trainer.advance(1)
    return trainer.finish()


def codes(findings):
    return [finding.code for finding in findings]


def mixed(rows=300, seed=0, **more):
    """Numbers, gaps and a category, and three classes that depend on them all."""
    random = np.random.default_rng(seed)
    a, b, colour = random.normal(size=rows), random.normal(5, 3, rows), random.integers(0, 3, rows)
    score = a + (b - 5) / 3 + (colour == 1) + random.normal(0, 0.2, rows)
    b[random.random(rows) < 0.05] = np.nan
    labels = np.array(["cat", "dog", "bird"])[np.digitize(score, [-0.4, 1])]
    columns = {
        "a": a,
        "b": b,
        "noise": random.normal(size=rows),
        "colour": np.array(["red", "green", "blue"])[colour],
    }
    return Table(**columns | {"y": labels} | more)


def gate(*outputs):
    return Table(a=[0, 0, 1, 1], b=[0, 1, 0, 1], y=outputs)
