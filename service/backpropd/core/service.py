"""All that a face may use."""

from dataclasses import dataclass

from backpropd.config.limits import Limits
from backpropd.config.settings import Address, Listeners
from backpropd.core.access import Access
from backpropd.core.datasets import Datasets
from backpropd.core.jobs import Jobs
from backpropd.core.learning import Learning
from backpropd.core.metrics import Metrics
from backpropd.core.models import Models
from backpropd.core.predictions import Predictions
from backpropd.core.threads import Threads
from backpropd.core.upkeep import Upkeep
from backpropd.processes.counters import SharedCounters


@dataclass
class Service:
    datasets: Datasets
    jobs: Jobs
    models: Models
    predictions: Predictions
    learning: Learning
    access: Access
    upkeep: Upkeep
    metrics: Metrics
    threads: Threads
    counters: SharedCounters
    limits: Limits
    listeners: Listeners
    grpc_address: Address | None = None  # known once it is bound, since port 0 takes any
