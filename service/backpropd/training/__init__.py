"""From a spec and a table to a trained model and its score.

Read it from the top: `course` says which stages a job has, and `trainer` runs them. A `stage` takes fits
through their epochs side by side, and a `fit` is one model learning on a stated split of the `examples`.
Nothing here publishes. How a job is sliced, stopped and resumed changes no bit of its result, and only errors
of `backprop.errors` leave the package.
"""

from backpropd.training.live import LiveNetwork
from backpropd.training.review import Outcome
from backpropd.training.search.bracket import Bracket
from backpropd.training.search.results import KEPT_RESULTS, Result
from backpropd.training.search.search import Search
from backpropd.training.spec.planning import Plan, plan
from backpropd.training.spec.precision import fallback_findings
from backpropd.training.spec.searching import is_search, trial_numbers
from backpropd.training.trainer import Trainer
from backpropd.training.warming import warm_up

__all__ = [
    "KEPT_RESULTS",
    "Bracket",
    "LiveNetwork",
    "Outcome",
    "Plan",
    "Result",
    "Search",
    "Trainer",
    "fallback_findings",
    "is_search",
    "plan",
    "trial_numbers",
    "warm_up",
]
