"""An admin of one project puts another's names into every field of every RPC and route.

Each answer must be the one that a name gets which exists nowhere. The owner then makes the same calls, and
must get other answers: a new RPC or route that these calls do not get into fails here, until it is listed as
taking no name or `usual_values` gives it what it needs.
"""

import re
from types import SimpleNamespace

import grpc
import pytest
from google.protobuf.descriptor_pb2 import MethodOptions
from google.protobuf.message_factory import GetMessageClass

from backprop import v1 as pb
from backprop.keywords import PredictOptions, TrainOptions
from backprop.v1.dataset_pb2_grpc import DatasetServiceStub
from backpropd.core.access import Role, add_token
from tests.e2e.methods import call, every_route, reflected_methods
from tests.e2e.pages import visitor
from tests.e2e.tables import ENDLESS, QUICK, blobs
from tests.harness import Server, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")

CSV = b"x0,x1,x2,x3,label\n" + b"1,2,3,4,yes\n4,3,2,1,no\n" * 5
TEAMS = ("risk", "sales", "support", "twin")  # the owner, two intruders, and an owner whose things may change
# These hold only options for reading, training and predicting.
OPTION_MESSAGES = {"ReadOptions", "TrainingSpec", "Rows"}
OPTION_PARAMETERS = {*PredictOptions.__annotations__, *TrainOptions.__annotations__}
# These take no name of a project's things. What they return is still searched for secrets.
NO_NAMES = {
    *("Check", "Watch", "List", "ServerReflectionInfo", "ServerLive", "ServerReady", "ServerMetadata"),
    *("ListDatasets", "ListModels", "ListProjects", "/static/{name}"),
    *(f"/{section}/{{rest:path}}" for section in ("datasets", "jobs", "models")),
}
WHOLE_SERVER = {"CreateProject", "UpdateProject", "DeleteProject"}


def fill_project(server, project, token):
    """Returns the names to try, and what only the project's own callers may ever read."""
    with server.client(token=token) as bp, server.channel() as channel:
        table = blobs() | {f"{project}_column": blobs(seed=1)["x0"]}
        dataset = bp.datasets.upload(table, display_name=f"{project}.csv")
        hidden_job = bp.train(
            table, "label", separate=True, model=f"{project}-unnamed", drop=f"{project}_column", **QUICK
        )
        job = bp.train(dataset, "label", model=f"{project}-model", drop=f"{project}_column", **QUICK)
        bp.models.promote(job.wait())
        hidden_job.wait()
        stopped = bp.train(dataset, "label", model=job.model, **ENDLESS)
        wait_until(lambda: bp.jobs.checkpoints(stopped))
        stopped.cancel()
        retried = pb.UploadDatasetRequest(chunk=CSV, request_id=f"{project}-request")
        unused = DatasetServiceStub(channel).UploadDataset(
            iter([retried]), metadata=[("authorization", f"Bearer {token}")]
        )
        names = {
            "dataset": dataset.name,
            "unused": unused.name,
            "job": stopped.name,
            "checkpoint": bp.jobs.checkpoints(stopped)[0].name,
            "model": job.model,
            "version": job.version,
            "misspelt": f"{project}-unnamde",
            "project": project,
            "request": retried.request_id,
        }
    secrets = [hidden_job.name, hidden_job.dataset, hidden_job.model, job.name]
    secrets += [f"{project}_column", f"{project}.csv", f"{project}-admin"]
    others = {"job": hidden_job.name, "version": hidden_job.version}
    return SimpleNamespace(token=token, names=names, others=others, secrets=secrets)


@pytest.fixture(scope="module")
def world(tmp_path_factory, new_backend):
    folder = tmp_path_factory.mktemp("projects")
    tokens = folder / "tokens"
    operator = add_token(tokens, Role.ADMIN, "ops")
    teams = {name: add_token(tokens, Role.ADMIN, f"{name}-admin", name) for name in TEAMS}
    with Server(folder, workers=1, tokens_file=tokens, checkpoint_seconds=0.05, **new_backend()) as server:
        with server.client(token=operator) as bp:
            for name in teams:
                bp.projects.create(name)
            filled = {name: fill_project(server, name, token) for name, token in teams.items()}
        # From here on jobs stay queued, so that a name means the same throughout.
        server.flags["workers"] = 0
        server.restart()
        for team in filled.values():
            with server.client(token=team.token) as bp:
                bp.predict(team.others["version"], blobs(500))
                bp.drift(team.others["version"])  # which sets its gauges
        yield SimpleNamespace(server=server, **filled)
        assert not server.log("internal error")


def unknown_like(name, letter):
    """A name of the same form that exists nowhere."""
    stem, separator, number = name.partition("/" if "/" in name else "@")
    return f"{stem[:3]}{letter * (len(stem) - 3)}{separator}{number}"


def state_of(server, team):
    with server.client(token=team.token) as bp:
        versions = [bp.models.versions(model) for model in bp.models.list()]
        return [
            bp.projects.get(),
            bp.datasets.list(),
            bp.jobs.list(),
            bp.models.list(),
            versions,
            bp.events(),
        ]


def usual_values(team):
    """What the other fields hold, so that a call gets as far as the field under test."""
    own = {kind: team.names[kind] for kind in ("dataset", "model")}
    own["models"] = [team.names["model"]] * 2
    return own | {
        "older_than": 0,
        "dry_run": True,
        "alias": "prod",
        "chunk": CSV,
        "spec": {"targets": ["label"]},
    }


def text_fields(kind, depth=2):
    """The path to each text in a message."""
    if kind.name in OPTION_MESSAGES or kind.GetOptions().map_entry:
        return
    for field in kind.fields:
        if field.type == field.TYPE_STRING:
            yield [field]
        elif depth > 1 and field.message_type:
            yield from ([field, *path] for path in text_fields(field.message_type, depth - 1))


def content(kind, path, name, usual):
    values = {field: value for field, value in usual.items() if field in kind.fields_by_name}
    if "dataset" in values:  # a call takes a stored table or a file, and never both
        values.pop("chunk", None)
    if path:
        field, *rest = path
        value = content(field.message_type, rest, name, usual) if rest else name
        values[field.name] = [value, value] if field.is_repeated else value
    return values


def ask_grpc(channel, method, path, name, team, project=None):
    kind = method.input_type
    request = GetMessageClass(kind)(**content(kind, path, name, usual_values(team)))
    replies = call(channel, method, [request.SerializeToString()], team.token, project=project)
    try:
        return "OK", next(replies, b"").decode("latin-1")
    except grpc.RpcError as error:
        return error.code().name, error.details()
    finally:
        replies.cancel()


def harm_of(method):
    return method.name.startswith(
        "Delete"
    ), method.GetOptions().idempotency_level != MethodOptions.NO_SIDE_EFFECTS


def grpc_questions(channel, methods, team):
    for method in sorted(methods, key=harm_of):
        for path in [*text_fields(method.input_type)] or [[]]:
            yield method.name, lambda name, m=method, p=path: ask_grpc(channel, m, p, name, team)


def ask_http(web, route, place, name, team):
    """`place` is a parameter of the path, or after "?" of the query, or after "&" of the form."""
    names = team.names
    usual = names | {"name": names["model"], "reference": names["model"], "version": "1", "rest": "x"}
    path = route.path_format.format(**usual | {place: name})
    query = []
    body = {"content": CSV}
    if place in ("?job", "?version"):  # comparisons need two
        query.append((place[1:], team.others[place[1:]]))
    if place.startswith("?"):
        query.append((place[1:], name))
    elif place.startswith("&"):
        body = {"data": {"model": "new", "targets": "4", place[1:]: name}}
    reply = web.request(min(route.methods), path, params=query, **body)
    return reply.status_code, reply.text


def http_questions(web, team):
    for route in every_route():
        places = [
            *route.param_convertors,
            *(f"?{name}" for name in {*(route.app.query or ())} - OPTION_PARAMETERS),
        ]
        if route.path.endswith("/train"):
            places += ["&start_from", "&validation_dataset"]
        for place in places or [""]:
            yield route.path, lambda name, r=route, p=place: ask_http(web, r, p, name, team)


def without(name, answer):
    status, text = answer
    return status, text.replace(re.split("[@/]", name)[0], "NAME")


def tells_apart(ask, name, secrets=()):
    """Whether the name gets another answer than one that exists nowhere."""
    answer = ask(name)
    assert not [secret for secret in secrets if secret in answer[1]], name
    answer = without(name, answer)
    unknown = (without(other, ask(other)) for other in (unknown_like(name, "q"), unknown_like(name, "z")))
    usual = next(unknown)
    # Some texts are new for every name, as a new job's is.
    return answer != usual and (answer[0] != usual[0] or usual == next(unknown))


def assert_sees_nothing_of(owner, questions):
    for where, ask in questions:
        for name in owner.names.values():
            assert not tells_apart(ask, name, owner.secrets), (where, name)


def reached(team, questions):
    """The RPCs or routes that tell one of the team's own names from an unknown one."""
    found = set()
    for where, ask in questions:
        if where not in found and any(tells_apart(ask, name) for name in team.names.values()):
            found.add(where)
    return found


def web_of(server, team):
    web = visitor(server)
    web.headers["authorization"] = f"Bearer {team.token}"
    return web


def test_no_http_route_shows_or_changes_another_projects_things(world):
    before = state_of(world.server, world.risk)
    with web_of(world.server, world.support) as web:
        assert_sees_nothing_of(world.risk, http_questions(web, world.support))
        web.headers["backprop-project"] = "risk"
        for route in every_route():
            if route.app.gate.role:
                assert ask_http(web, route, "", "", world.risk)[0] == 403, route.path
    assert state_of(world.server, world.risk) == before

    with web_of(world.server, world.twin) as web:
        with_names = {route.path for route in every_route() if route.param_convertors}
        assert with_names - reached(world.twin, http_questions(web, world.twin)) <= NO_NAMES


def test_no_rpc_shows_or_changes_another_projects_things(world, server):
    before = state_of(world.server, world.risk)
    with reflected_methods(server) as methods, world.server.channel() as channel:
        assert_sees_nothing_of(world.risk, grpc_questions(channel, methods, world.sales))
        for method in methods:
            without_token = SimpleNamespace(names=world.risk.names, token=None)
            if ask_grpc(channel, method, [], "", without_token)[0] == "UNAUTHENTICATED":
                assert ask_grpc(channel, method, [], "", world.sales, "risk")[0] == "PERMISSION_DENIED"
        assert state_of(world.server, world.risk) == before

        missed = {method.name for method in methods} - reached(
            world.twin, grpc_questions(channel, methods, world.twin)
        )
        assert missed <= NO_NAMES | WHOLE_SERVER | {"ImportVersion"}  # which takes any name for a new model
