"""Fills in templates. Every value is escaped, and reads as it does in the command."""

import math
import time
from datetime import UTC, datetime
from typing import Any

import jinja2

from backprop import reasons, scores, specs, text
from backprop.diagrams import MAX_TRACED_NEURONS
from backprop.views import View
from backpropd.core.access import Role
from backpropd.dashboard import assets, charts, options, row

_YIELD_SECONDS = 0.0003


def render(template: str, values: dict[str, Any]) -> str:
    pieces = _environment.get_template(template).generate(values)
    page = []
    due = time.perf_counter() + _YIELD_SECONDS
    for piece in pieces:
        page.append(piece)
        if time.perf_counter() > due:
            time.sleep(0)  # releases the GIL, so that predictions need not wait for it
            due = time.perf_counter() + _YIELD_SECONDS
    return "".join(page)


def _ago(moment: datetime) -> str:
    minutes = int((datetime.now(UTC) - moment).total_seconds() // 60)
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    if minutes < 14 * 24 * 60:
        return (
            f"{minutes // 60} h ago" if minutes < 24 * 60 else f"{text.counted(minutes // 1440, 'day')} ago"
        )
    return f"{moment.day} {moment:%b %Y}"


def _percent(part: float, whole: float = 1) -> str:
    return text.percent(max(part / whole, 0) if 0 < whole < math.inf else 0)


def _sentence(message: str) -> str:
    """Capitalises a message, unless it starts with a name, such as learning_rate."""
    return message[:1].upper() + message[1:] if message.partition(" ")[0].isalpha() else message


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters |= {
    "abridged": text.abridged,
    "ago": _ago,
    "cell": text.value_text,
    "counted": text.counted,
    "duration": text.duration,
    "number": text.number,
    "percent": _percent,
    "sentence": _sentence,
    "shorten": text.shorten,
    "size": text.size,
    "whole": "{:,.0f}".format,
}
_environment.globals |= {
    "METRICS": scores.LABELS,
    "MAX_TRACED_NEURONS": MAX_TRACED_NEURONS,
    "Role": Role,
    "View": View,
    "asset": assets.address,
    "options": options,
    "row": row,
    "backtest": charts.backtest,
    "calibration": charts.calibration,
    "explained": reasons.explained,
    "scatter": charts.scatter,
    "scores": scores,
    "settings": specs.settings,
    "trial_settings": specs.trial_settings,
}
