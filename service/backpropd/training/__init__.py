"""From a spec and a table to a trained model, and all that is computed from one.

Only errors of `backprop.errors` leave it. A model never changes. How a job is sliced, stopped and resumed
changes no bit of its result.
"""

from backpropd.training.evaluation import evaluate
from backpropd.training.inspection import describe, trace_layers, trace_model
from backpropd.training.live import LiveNetwork
from backpropd.training.model import Model, Tensors
from backpropd.training.planning import Plan, plan
from backpropd.training.review import Outcome
from backpropd.training.trainer import Trainer, model_from_checkpoint
from backpropd.training.warming import warm_up

__all__ = [
    "LiveNetwork",
    "Model",
    "Outcome",
    "Plan",
    "Tensors",
    "Trainer",
    "describe",
    "evaluate",
    "model_from_checkpoint",
    "plan",
    "trace_layers",
    "trace_model",
    "warm_up",
]
