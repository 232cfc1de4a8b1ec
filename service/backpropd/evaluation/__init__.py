"""How good a model is, which columns it relies on, and what its user should know."""

from backpropd.evaluation.scoring import evaluate

__all__ = ["evaluate"]
