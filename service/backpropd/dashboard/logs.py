"""A model's prediction log: turning it on, sending outcomes, and retraining on it."""

from starlette.responses import Response

from backprop import v1 as pb
from backprop.options import as_seconds
from backprop.views import View
from backpropd.dashboard import options
from backpropd.dashboard.models import acting_on_model, model_page
from backpropd.dashboard.page import Visit, go_to
from backpropd.dashboard.uploads import dropped_file


async def enable_log(visit: Visit) -> Response:
    model = await acting_on_model(visit, "enable")
    form = await visit.read_form(["key", "keep"])
    request = pb.EnableLogRequest(model=model, key=options.lines(form, "key"))
    if keep := form.get("keep", "").strip():
        request.keep = as_seconds(keep, "keep")
    await visit.service.log.enable(visit.call, request)
    return go_to(f"/models/{model}")


async def send_outcomes(visit: Visit) -> Response:
    model = await acting_on_model(visit, "outcomes")
    log = visit.service.log
    with dropped_file(visit) as (chunks, reading):
        added = await log.add_outcomes(
            visit.call, pb.AddOutcomesRequest(model=model, options=reading), chunks
        )
    await log.scores(visit.call, pb.GetLiveScoresRequest(model=model))  # which saves them for the page
    return await visit.show("model.html", **await model_page(visit), added=View(added))


async def retrain(visit: Visit) -> Response:
    model = await acting_on_model(visit, "retrain")
    form = await visit.read_form(["nonce"])
    dataset = await visit.service.log.create_dataset(visit.call, pb.CreateLogDatasetRequest(model=model))
    request = pb.CreateJobRequest(
        job=pb.Job(dataset=dataset.name), retrain=model, request_id=form.get("nonce")
    )
    return go_to(f"/jobs/{(await visit.service.jobs.create(visit.call, request)).name}")
