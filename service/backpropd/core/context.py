"""What is known about one call. A transport's gate makes it, and every operation takes it first."""

from dataclasses import dataclass

from backpropd.config.limits import Limits
from backpropd.core.access import Caller
from backpropd.store import Scope


@dataclass(slots=True)
class RequestContext:
    method: str  # as the metrics and the log name it
    caller: Caller
    limits: Limits
    id: str  # as in the log. It is not the `request_id` by which a caller makes a retry safe.
    began: float  # by `time.perf_counter`
    is_live_traffic: bool  # False for what a person tries on the dashboard
    project: str = ""  # empty until the call is admitted, and no project has that name
    version: str | None = None  # the one that the call loaded, for the metrics; empty if it loaded several

    @property
    def scope(self) -> Scope:
        return Scope(self.project, self.caller.name, self.caller.id)
