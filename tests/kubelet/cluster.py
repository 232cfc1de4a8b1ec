"""A cluster of one node. Its control plane and backend run outside the guest, as a managed cluster's do."""

from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.cluster.daemon import Daemon, tool
from tests.cluster.kubernetes import api_server
from tests.cluster.services import Services
from tests.kubelet.node import OUTSIDE_NAMES, Node

SERVICE_NAMES = ("backprop.backprop.svc", "backprop-headless.backprop.svc")
PATIENCE_SECONDS = 1200  # for any one step, under software emulation on a busy machine


class Controller(Daemon):
    def __init__(self, folder, api, *command):
        super().__init__(folder)
        self._command = [
            *command,
            f"--kubeconfig={api.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
        ]

    def command(self):
        return self._command


class Cluster(NamedTuple):
    kubeconfig: Path
    address: str  # of the node's NODE_PORT
    services: Services


@contextmanager
def one_node_cluster(folder):
    with ExitStack() as stack:
        services = stack.enter_context(Services((*OUTSIDE_NAMES, *SERVICE_NAMES)))
        api = stack.enter_context(api_server(folder))
        ports = {5432: services.postgresql.port, 443: services.s3.tls_port, 7233: services.temporal.port}
        node = Node(folder / "node", api, ports)
        patient = f"--node-monitor-grace-period={PATIENCE_SECONDS}s"
        for daemon in (
            Controller(folder / "controllers", api, tool("kube-controller-manager"), patient),
            Controller(folder / "scheduler", api, tool("kube-scheduler")),
            node,
        ):
            stack.callback(daemon.kill)
            daemon.launch()
        node.wait(PATIENCE_SECONDS)
        yield Cluster(api.kubeconfig, node.address, services)
