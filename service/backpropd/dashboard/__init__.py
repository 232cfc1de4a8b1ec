"""Pages for people: jobs, models and datasets, rendered on the server over the same core as gRPC.

Each page needs the role of the calls that it makes. Users' text stays text, nothing is loaded from another
host, and a replica remembers nothing about a visitor.
"""

from starlette.routing import Route

from backpropd.core.access import Role
from backpropd.core.service import Service
from backpropd.dashboard import datasets, entrance, files, jobs, models, tracing
from backpropd.dashboard.page import Page, Site


def dashboard_routes(service: Service) -> list[Route]:
    pages = [
        ("GET", "/", Role.PREDICT, entrance.home),
        ("GET", "/sign-in", Role.ANYONE, entrance.ask_for_token),
        ("POST", "/sign-in", Role.ANYONE, entrance.sign_in),
        ("POST", "/sign-out", Role.ANYONE, entrance.sign_out),
        ("GET", "/static/{name}", Role.ANYONE, entrance.static_file),
        ("GET", "/datasets", Role.TRAIN, datasets.list_datasets),
        ("POST", "/datasets", Role.TRAIN, datasets.upload),
        ("GET", "/datasets/{dataset}", Role.TRAIN, datasets.show_dataset),
        ("POST", "/datasets/{dataset}/train", Role.TRAIN, datasets.train),
        ("GET", "/jobs", Role.TRAIN, jobs.list_jobs),
        ("GET", "/jobs/compare", Role.TRAIN, jobs.compare),
        ("GET", "/jobs/{job}", Role.TRAIN, jobs.show_job),
        ("POST", "/jobs/{job}/cancel", Role.TRAIN, jobs.cancel),
        ("POST", "/jobs/{job}/resume", Role.TRAIN, jobs.resume),
        ("GET", "/models", Role.PREDICT, models.list_models),
        ("GET", "/models/{model}", Role.PREDICT, models.show_model),
        ("GET", "/models/{model}/{version}", Role.PREDICT, models.show_version),
        ("POST", "/models/{model}/{version}/predict", Role.PREDICT, models.predict),
        ("POST", "/models/{model}/{version}/promote", Role.ADMIN, models.promote),
        ("GET", "/models/{model}/{version}/trace", Role.TRAIN, tracing.show_trace),
        ("POST", "/models/{model}/{version}/trace", Role.TRAIN, tracing.trace),
        ("POST", "/models/{model}/{version}/score", Role.PREDICT, files.score),
        ("POST", "/models/{model}/{version}/download", Role.PREDICT, files.download),
        ("GET", "/models/{model}/{version}/drift", Role.PREDICT, files.show_drift),
        ("POST", "/models/{model}/{version}/drift", Role.PREDICT, files.measure_drift),
        ("GET", "/compare", Role.PREDICT, files.show_versions),
        ("POST", "/compare", Role.PREDICT, files.compare_versions),
        *(
            ("GET", f"/{top}/{{rest:path}}", Role.PREDICT, entrance.astray)
            for top in ("datasets", "jobs", "models")
        ),
    ]
    site = Site(service)
    return [
        Route(path, Page(site, role, handle, is_action=method == "POST"), methods=[method])
        for method, path, role, handle in pages
    ]
