"""Fills in templates. Every value is escaped, and reads as it does in the command."""

import math
import time
from datetime import UTC, datetime
from typing import Any

import jinja2

from backprop import text
from backprop.cli import datasets, output, results
from backprop.picture import MOST_TRACED_NEURONS
from backprop.views import View
from backpropd.core.access import Role
from backpropd.dashboard import assets, charts, jobs, options, row
from backpropd.dashboard.page import Visit
from backpropd.dashboard.snippets import Snippets

_TURN_SECONDS = 0.0003


def render(template: str, visit: Visit, values: dict[str, Any]) -> str:
    pieces = _environment.get_template(template).generate(
        {"problem": None} | values,
        role=visit.role,
        form=visit.form,
        query=visit.request.query_params,
        has_tokens=not visit.service.access.open,
        limits=visit.service.limits,
        snippets=Snippets(visit.service, visit.request),
    )
    page, due = [], time.perf_counter() + _TURN_SECONDS
    for piece in pieces:
        page.append(piece)
        if time.perf_counter() > due:
            time.sleep(0)  # hands over the interpreter, which predictions would otherwise wait 5 ms for
            due = time.perf_counter() + _TURN_SECONDS
    return "".join(page)


def _ago(moment: datetime) -> str:
    minutes = int((datetime.now(UTC) - moment).total_seconds() // 60)
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    if minutes < 14 * 24 * 60:
        return f"{minutes // 60} h ago" if minutes < 24 * 60 else f"{text.count(minutes // 1440, 'day')} ago"
    return f"{moment.day} {moment:%b %Y}"


def _abridged(name: str, width: int) -> str:
    """Keeps the end too, which is often all that tells long names apart."""
    tail = width // 3
    return name if len(name) <= width else f"{name[: width - tail - 1]}…{name[-tail:]}"


def _percent(part: float, whole: float = 1) -> str:
    share = part / whole if 0 < whole < math.inf else 0
    return f"{100 * max(share, 0):.1f}%"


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
    "abridged": _abridged,
    "ago": _ago,
    "cell": datasets.value_text,
    "counted": text.counted,
    "duration": output.duration,
    "number": text.number,
    "percent": _percent,
    "score": results.score_text,
    "sentence": _sentence,
    "shorten": text.shorten,
    "size": output.size,
    "whole": "{:,.0f}".format,
}
_environment.globals |= {
    "METRICS": results.METRIC_LABELS,
    "MOST_TRACED_NEURONS": MOST_TRACED_NEURONS,
    "Role": Role,
    "View": View,
    "asset": assets.address,
    "options": options,
    "row": row,
    "scatter": charts.scatter,
    "settings": jobs.settings,
}
