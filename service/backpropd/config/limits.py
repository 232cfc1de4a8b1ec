"""What one server accepts. Each limit is a flag of `backpropd serve`, and a refusal names it."""

from dataclasses import dataclass, field
from typing import Any

from backprop.errors import InvalidArgument, ResourceExhausted, Unavailable
from backpropd.config.cancellation import check_cancelled

MIB = 2**20
GIB = 2**30
FULL_MESSAGES_AT_ONCE = 4  # how many requests of the largest size one listener holds
_LARGEST_MESSAGE = 2**31 - 1  # that gRPC and protobuf can carry


def _limit(default: int, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = _limit(8 * GIB, "Bytes in one upload, before and after decompression.")
    scratch_bytes: int = _limit(0, "Bytes that all uploads under way hold. 0 means 4 times one upload's.")
    columns: int = _limit(20_000, "Columns in a table.")
    categories: int = _limit(1_000_000, "Categories in one column.")
    classes: int = _limit(10_000, "Classes of a target.")
    parameters: int = _limit(200_000_000, "Learnt numbers in a model.")
    layers: int = _limit(64, "Layers in a network.")
    epochs: int = _limit(10_000_000, "Epochs in a job.")
    message_bytes: int = _limit(64 * MIB, "Bytes in one gRPC message or JSON body.")
    outcomes: int = _limit(20_000_000, "Outcomes in one prediction log. Scoring holds them in memory.")
    queued_jobs: int = _limit(10_000, "Jobs waiting for a worker, for each token.")
    streams: int = _limit(1_000, "Open streams: uploads, watches, predictions and live networks.")
    stream_idle_seconds: int = _limit(600, "Seconds that a stream may wait for its caller's next message.")
    http_idle_seconds: int = _limit(30, "Seconds of silence in the middle of an HTTP request or reply.")
    # Above a load balancer's own, or it would reuse a closed connection. Google's is fixed at 600.
    http_keep_alive_seconds: int = _limit(620, "Seconds that an HTTP connection stays open between requests.")
    job_seconds: int = _limit(7 * 24 * 3600, "Seconds of training in one job.")
    job_memory_bytes: int = _limit(0, "A job's estimated memory. 0 means 80% of what this machine allows.")
    live_networks: int = _limit(64, "Live networks at one time.")
    live_parameters: int = _limit(10_000_000, "Learnt numbers in a live network.")
    trace_parameters: int = _limit(500_000, "Weights in a trace, or in a description with neurons.")
    explain_work: int = _limit(5 * 10**12, "Multiplications for the reasons that one call asks for.")
    cache_bytes: int = _limit(GIB, "Memory for loaded models. The least recently used leave first.")

    def __post_init__(self) -> None:
        if self.message_bytes > _LARGEST_MESSAGE:
            raise InvalidArgument(f"{flag_of('message_bytes')} can be at most {_LARGEST_MESSAGE}")

    def check(self, limit: str, amount: float, what: str) -> None:
        """Refuse `amount` above the limit of that name. `what` is a plural, such as "columns"."""
        allowed = getattr(self, limit)
        if amount > allowed:
            raise ResourceExhausted(
                f"too many {what}: {amount:,.0f}, and the limit is {allowed:,} ({flag_of(limit)})", limit
            )
        if limit == "upload_bytes":  # readers check this whenever they learn what their input unpacks to
            check_cancelled(amount)


def too_much_under_way() -> Unavailable:
    limit = f"{FULL_MESSAGES_AT_ONCE} times {flag_of('message_bytes')}"
    return Unavailable(f"the requests under way hold more than {limit}; try again")


def flag_of(limit: str) -> str:
    return f"--max-{limit.replace('_', '-')}"
