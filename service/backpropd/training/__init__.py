"""From a spec and a table to a trained model and its score.

Read it from the top. `spec` completes a job's options at submission, from the table's summary. `plan` makes
the decisions that need its rows, once. `pipeline` turns that plan into named stages, and `stage_runner` runs
them. A `stage` takes fits through their epochs side by side, and a `fit` is one ensemble learning on a split
of the `examples`. Nothing here publishes. How a job is sliced, stopped and resumed changes no bit of its
result, and only errors of `backprop.errors` leave the package.
"""

from backpropd.training.live import LiveNetwork
from backpropd.training.plan.file import plan_tensors, read_plan
from backpropd.training.review import Outcome
from backpropd.training.search.bracket import Bracket
from backpropd.training.search.results import KEPT_RESULTS, Result
from backpropd.training.search.search import Search
from backpropd.training.spec.precision import fallback_findings
from backpropd.training.spec.resolve import ResolvedSpec, resolve_spec
from backpropd.training.spec.searching import is_search, trial_numbers
from backpropd.training.trainer import STARTED_AGAIN, Trainer
from backpropd.training.warming import warm_up

__all__ = [
    "KEPT_RESULTS",
    "STARTED_AGAIN",
    "Bracket",
    "LiveNetwork",
    "Outcome",
    "ResolvedSpec",
    "Result",
    "Search",
    "Trainer",
    "fallback_findings",
    "is_search",
    "plan_tensors",
    "read_plan",
    "resolve_spec",
    "trial_numbers",
    "warm_up",
]
