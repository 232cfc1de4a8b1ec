"""bfloat16, which only some processors multiply. A job keeps its spec wherever it runs."""

from llvmlite.binding import get_host_cpu_features

from backprop import v1 as pb
from backpropd.model.wording import finding
from backpropd.nn.fast.words import HAS_BFLOAT16

# The gain has been measured only on AMD's processors, which alone have SSE4a. The processor itself is asked,
# since the features that the engine is compiled for may be only a level's, as in the image.
BFLOAT16_PAYS = HAS_BFLOAT16 and bool(get_host_cpu_features().get("sse4a"))

_NO_BFLOAT16 = finding(
    "no_bfloat16",
    "A worker's processor has no bfloat16 instructions (AVX-512 BF16), so it trained in float32.",
)


def fallback_findings(job: pb.Job) -> list[pb.Finding]:
    """What a worker that takes up this job has to add to its findings."""
    specs = [job.spec, *(choice for own in job.spec.ranges for choice in own.choices)]
    falls_back = not HAS_BFLOAT16 and any(spec.dtype == pb.DTYPE_BFLOAT16 for spec in specs)
    return [_NO_BFLOAT16] if falls_back and _NO_BFLOAT16 not in job.findings else []
