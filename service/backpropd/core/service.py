"""Everything that a transport may use."""

from dataclasses import dataclass

from backpropd.config.limits import Limits
from backpropd.config.settings import Address, Listeners
from backpropd.core.access import Access
from backpropd.core.datasets import DatasetService
from backpropd.core.evaluations import EvaluationService
from backpropd.core.health import Health
from backpropd.core.jobs import JobService
from backpropd.core.learning import LearningService
from backpropd.core.log.service import LogService
from backpropd.core.metrics import ServerMetrics
from backpropd.core.models import ModelService
from backpropd.core.predictions import PredictionService
from backpropd.core.projects import ProjectService
from backpropd.core.prune import PruneService
from backpropd.processes.counters import SharedCounters
from backpropd.processes.threads import Threads


@dataclass
class Service:
    datasets: DatasetService
    jobs: JobService
    models: ModelService
    predictions: PredictionService
    evaluations: EvaluationService
    log: LogService
    learning: LearningService
    projects: ProjectService
    pruning: PruneService
    access: Access
    health: Health
    metrics: ServerMetrics
    threads: Threads
    counters: SharedCounters
    limits: Limits  # the server's own; an operation uses those of its call
    listeners: Listeners
    grpc_address: Address | None = None  # known once it is bound, since port 0 takes any
