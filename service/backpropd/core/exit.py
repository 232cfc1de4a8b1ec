"""The one place that every prediction passes on its way to a caller, from any transport."""

from collections.abc import Callable
from typing import TypeVar

from backpropd.core.answers import Answer
from backpropd.core.context import RequestContext
from backpropd.core.drift_monitor import DriftMonitor, DriftSample
from backpropd.core.log.recorder import LogRecorder

T = TypeVar("T")


class AnswerExit:
    def __init__(self, monitor: DriftMonitor, log: LogRecorder) -> None:
        self._monitor = monitor
        self._log = log

    def send(
        self,
        call: RequestContext,
        answer: Answer,
        encode: Callable[[Answer], T],
        file_sample: DriftSample | None = None,
    ) -> T:
        """Encode an answer for its transport, and record it. Any thread may call this.

        Encoding comes first, because it may refuse the call, and an answer that nobody got must not count.
        """
        reply = encode(answer)
        if call.is_live_traffic and answer.options.monitor:
            self._monitor.count(answer, file_sample)
            if answer.loaded.log_key:
                self._log.record(answer)
        return reply
