"""How good a model is, what it leans on, and what its user should know."""

from backpropd.evaluation.scoring import evaluate

__all__ = ["evaluate"]
