"""An operator at a shell, with a copy of deploy/ and the manual."""

import json
import os
import shutil
import sys
from pathlib import Path

import yaml

import backprop
from tests.cluster.daemon import ROOT, run, tool
from tests.harness import clean_environment
from tests.kubelet.cluster import PATIENCE_SECONDS
from tests.kubelet.images import IMAGE, TAG
from tests.manual import code_block

HERE = Path(__file__).parent
APP = "app"  # the namespace of the clients


class Operator:
    def __init__(self, folder, cluster):
        self.folder = folder
        self._address = cluster.address
        programs = [Path(tool("kubectl")).parent, Path(sys.executable).parent, os.environ["PATH"]]
        self._environment = clean_environment(
            KUBECONFIG=str(cluster.kubeconfig),
            KUBECACHEDIR=str(folder / "cache"),
            PATH=os.pathsep.join(map(str, programs)),
        )
        authority = cluster.services.authority
        cert, key = authority.issue("backprop")
        for name, file in {"cert.pem": cert, "key.pem": key, "ca.pem": authority.file}.items():
            shutil.copy(file, folder / name)
        shutil.copytree(ROOT / "deploy", folder / "deploy")
        for overlay in ("standalone", "cluster"):
            self._fit_to_the_guest(folder / "deploy" / overlay)
        workers = folder / "deploy/cluster/worker.yaml"
        workers.write_text(workers.read_text().replace("minReplicas: 2", "minReplicas: 1"))
        self.token = ""

    def _fit_to_the_guest(self, overlay):
        shutil.copy(HERE / "small.yaml", overlay)
        kustomization = yaml.safe_load((overlay / "kustomization.yaml").read_text())
        kustomization["images"][0] |= {"newName": IMAGE, "newTag": TAG}
        kustomization["patches"].append({"path": "small.yaml", "target": {"kind": "StatefulSet|Deployment"}})
        (overlay / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))

    def shell(self, script, stdin="", **variables):
        command = ("bash", "-e", "-o", "pipefail", "-c", script)
        environment = self._environment | variables
        return run(*command, cwd=self.folder, env=environment, input=stdin, timeout=PATIENCE_SECONDS)

    def follow(self, containing, page="operations.md", **variables):
        """Runs the manual's block that has these words. The image is on the node already."""
        block = code_block(page, containing).replace("YOUR_APP", APP).replace("bp_...", self.token)
        lines = block.splitlines()
        return self.shell("\n".join(line for line in lines if not line.startswith("docker ")), **variables)

    def get(self, what):
        return json.loads(self.shell(f"kubectl -n backprop get {what} -o json"))

    def wait_for_rollout(self, workload):
        self.shell(f"kubectl -n backprop rollout status {workload} --timeout={PATIENCE_SECONDS}s")

    def in_client_pod(self, command, stdin=""):
        return self.shell(f"kubectl -n {APP} exec -i client -- {command}", stdin)

    def client(self, token=None):
        """From outside the guest, through a NodePort."""
        authority = self.folder / "ca.pem"
        return backprop.Client(self._address, token=token or self.token, tls_ca=authority, timeout=300)
