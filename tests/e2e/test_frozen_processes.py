"""A process that stops without dying is replaced. One that is only busy is left alone."""

import psutil

from tests.e2e.tables import ENDLESS, blobs
from tests.harness import Server, has_ended, importing_from, wait_until

# Makes a call for the model "busy" compute on the event loop for longer than a frozen process lives.
BUSY_CALLS = """
import sys, time
if "backpropd.serving_process" in sys.orig_argv:
    from backpropd.core.cache import ModelCache
    get = ModelCache.get
    def compute_first(self, call, reference):
        end = time.monotonic() + 10
        while reference == "busy" and time.monotonic() < end:
            pass
        return get(self, call, reference)
    ModelCache.get = compute_first
"""


def test_frozen_processes_are_replaced_and_a_busy_one_is_not(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BUSY_CALLS)
    server = Server(tmp_path, workers=1, serving_processes=3, env=importing_from(tmp_path))
    with server, server.client() as bp:
        job = bp.train(blobs(), "label", model="endless", **ENDLESS)
        next(job.watch())
        frozen, busy = server.serving_processes()
        [worker] = server.workers()
        with server.http_connection_to(busy) as http:
            frozen.suspend()
            worker.suspend()
            try:
                assert http.get("/v2/models/busy").status_code == 404
                wait_until(lambda: has_ended(frozen) and has_ended(worker), 20)
            finally:
                for process in (frozen, worker):
                    if not has_ended(process):
                        process.kill()
        server.wait_for_serving_processes()
        assert busy in server.serving_processes()
        wait_until(lambda: job.refresh().attempt == 2)
    deaths = server.log("serving process died") + server.log("worker died")
    assert [death["cause"] for death in deaths] == ["it froze, and was killed"] * 2


def test_a_frozen_process_does_not_keep_the_ports_of_a_dead_server(tmp_path):
    with Server(tmp_path, workers=0, serving_processes=2) as server:
        [frozen] = server.serving_processes()
        frozen.suspend()
        wait_until(lambda: frozen.status() == psutil.STATUS_STOPPED)
        server.process.kill()
        server.wait()
        try:
            wait_until(lambda: has_ended(frozen), 10)
        finally:
            if not has_ended(frozen):
                frozen.kill()
        assert server.start().readiness().is_success
