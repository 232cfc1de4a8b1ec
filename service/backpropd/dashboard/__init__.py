"""Pages for people: jobs, models and datasets, rendered on the server over the same core as gRPC.

Each page needs the role of the calls that it makes. Users' text stays text, nothing is loaded from another
host, and a replica remembers nothing about a visitor.
"""

from collections.abc import Collection

from starlette.routing import Route

from backpropd.core.access import Role
from backpropd.core.service import Service
from backpropd.dashboard import datasets, entrance, files, jobs, logs, models, options, projects, tracing
from backpropd.dashboard.page import Page, PageHandler, Site

# A dropped file's form travels in the query.
_FILE = ("name", "size", *options.READING)
_ANSWERS = ("keep", "reasons", *options.ANSWERING)
_FILE_FOR_VERSION = (*_FILE, *_ANSWERS)
_VERSION = "/models/{model}/{version}"

# The method, the path, the role, the handler, and the parameters of the query. All also take `project`.
_PAGES: list[tuple[str, str, Role, PageHandler, Collection[str]]] = [
    ("GET", "/", Role.PREDICT, entrance.home, ()),
    ("GET", "/sign-in", Role.ANYONE, entrance.ask_for_token, ["next"]),
    ("POST", "/sign-in", Role.ANYONE, entrance.sign_in, ()),
    ("POST", "/sign-out", Role.ANYONE, entrance.sign_out, ()),
    ("GET", "/static/{name}", Role.ANYONE, entrance.static_file, ["v"]),
    ("GET", "/projects", Role.PREDICT, projects.list_projects, ["page"]),
    ("GET", "/datasets", Role.TRAIN, datasets.list_datasets, ["page"]),
    ("POST", "/datasets", Role.TRAIN, datasets.upload, _FILE),
    ("GET", "/datasets/{dataset}", Role.TRAIN, datasets.show_dataset, ["like", *datasets.CHOICES]),
    ("POST", "/datasets/{dataset}/train", Role.TRAIN, datasets.train, ()),
    ("GET", "/jobs", Role.TRAIN, jobs.list_jobs, ["state", "model", "page"]),
    ("GET", "/jobs/compare", Role.TRAIN, jobs.compare, ["job"]),
    ("GET", "/jobs/{job}", Role.TRAIN, jobs.show_job, ()),
    ("POST", "/jobs/{job}/cancel", Role.TRAIN, jobs.cancel, ()),
    ("POST", "/jobs/{job}/resume", Role.TRAIN, jobs.resume, ()),
    ("GET", "/models", Role.PREDICT, models.list_models, ["page"]),
    ("GET", "/models/{model}", Role.PREDICT, models.show_model, ["page"]),
    ("POST", "/aliases/{model}/rollback", Role.ADMIN, models.roll_back, ()),
    ("POST", "/logs/{model}/enable", Role.ADMIN, logs.enable_log, ()),
    ("POST", "/logs/{model}/outcomes", Role.TRAIN, logs.send_outcomes, _FILE),
    ("POST", "/logs/{model}/retrain", Role.TRAIN, logs.retrain, ()),
    ("GET", _VERSION, Role.PREDICT, models.show_version, ["series", *_ANSWERS]),
    ("POST", f"{_VERSION}/predict", Role.PREDICT, models.predict, ()),
    ("POST", f"{_VERSION}/promote", Role.ADMIN, models.promote, ()),
    ("GET", f"{_VERSION}/trace", Role.TRAIN, tracing.show_trace, ()),
    ("POST", f"{_VERSION}/trace", Role.TRAIN, tracing.trace, ()),
    ("POST", f"{_VERSION}/score", Role.PREDICT, files.score, _FILE_FOR_VERSION),
    ("POST", f"{_VERSION}/download", Role.PREDICT, files.download, _FILE_FOR_VERSION),
    ("GET", f"{_VERSION}/drift", Role.PREDICT, files.show_drift, ()),
    ("POST", f"{_VERSION}/drift", Role.PREDICT, files.measure_drift, _FILE),
    ("GET", "/compare", Role.PREDICT, files.show_versions, ["version"]),
    ("POST", "/compare", Role.PREDICT, files.compare_versions, ["version", *_FILE]),
    ("POST", "/compare/logged", Role.TRAIN, files.compare_on_log, ["version"]),
]


def dashboard_routes(service: Service) -> list[Route]:
    site = Site(service)
    routes = [
        Route(path, Page(site, role, handle, query, is_action=method == "POST"), methods=[method])
        for method, path, role, handle, query in _PAGES
    ]
    not_found = Page(site, Role.PREDICT, entrance.not_found, None, is_action=False)
    for section in ("datasets", "jobs", "models"):
        routes.append(Route(f"/{section}/{{rest:path}}", not_found, methods=["GET"]))
    return routes
