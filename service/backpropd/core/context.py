"""What is known about one call. A transport's gate makes it, and every operation takes it first."""

from dataclasses import dataclass

from backpropd.config.limits import Limits
from backpropd.core.access import Caller


@dataclass(slots=True)
class RequestContext:
    method: str  # as the metrics and the log name it
    caller: Caller
    limits: Limits
    id: str  # as in the log. It is not the `request_id` by which a caller makes a retry safe.
    began: float  # by `time.perf_counter`
    is_live_traffic: bool  # False for what a person tries on the dashboard
