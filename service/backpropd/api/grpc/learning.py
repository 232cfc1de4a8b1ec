"""Live learning and traces."""

from collections.abc import AsyncIterator

from backprop import v1 as pb
from backprop.errors import InvalidArgument, JobFailed, ResourceExhausted
from backprop.wire import Array, decode_samples, decode_tensor, encode_tensor
from backpropd.api.grpc.dispatch import Methods
from backpropd.api.grpc.streams import first_of
from backpropd.config.faults import advised
from backpropd.core.access import Role
from backpropd.core.context import RequestContext
from backpropd.core.learning import LiveSession
from backpropd.core.service import Service


def learning_methods(service: Service) -> Methods:
    async def learn(
        call: RequestContext, requests: AsyncIterator[pb.LearnRequest]
    ) -> AsyncIterator[pb.LearnResponse]:
        first = await first_of(requests)
        if not first.HasField("start"):
            raise InvalidArgument("the first request must be `start`", "start")
        async with service.learning.session(call, first.start) as session:
            yield pb.LearnResponse(description=await session.describe(False))
            async for request in requests:
                try:
                    response = await _act(call, session, request)
                except (InvalidArgument, ResourceExhausted, JobFailed) as error:
                    response = pb.LearnResponse(refusal=advised(error))
                response.steps = session.network.steps
                yield response

    return {"Learn": (Role.TRAIN, learn), "TraceStep": (Role.TRAIN, service.learning.trace)}


async def _act(call: RequestContext, session: LiveSession, request: pb.LearnRequest) -> pb.LearnResponse:
    action = request.WhichOneof("action")
    if action == "describe":
        return pb.LearnResponse(description=await session.describe(request.describe.neurons))
    if action == "commit":
        return pb.LearnResponse(version=(await session.commit(call)).name)
    if action not in ("step", "output"):
        raise InvalidArgument("the network has started; ask for step, output, describe or commit", "action")
    batch: pb.Batch = getattr(request, action)
    inputs, targets = _decode(batch)
    if action == "output":
        outputs, error = await session.output(inputs, targets)
    elif targets is None:
        raise InvalidArgument("a step needs targets", "targets")
    else:
        outputs, error = await session.step(inputs, targets)
    return pb.LearnResponse(outputs=encode_tensor(outputs, readable=bool(batch.samples)), error=error)


def _decode(batch: pb.Batch) -> tuple[Array, Array | None]:
    if batch.samples:
        inputs, targets = decode_samples(batch.samples)
    else:
        inputs = decode_tensor(batch.inputs, "inputs")
        targets = decode_tensor(batch.targets, "targets")
    inputs, targets = (array[None] if array.ndim == 1 else array for array in (inputs, targets))
    return inputs, targets if targets.size else None
