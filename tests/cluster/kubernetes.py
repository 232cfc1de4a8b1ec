"""A real Kubernetes API server. Until a node joins, it judges manifests and runs nothing."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from tests.certificates import Authority
from tests.cluster.daemon import Daemon, free_port, tool


class Etcd(Daemon):
    def __init__(self, folder):
        super().__init__(folder)
        self.url, self._peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))

    def command(self):
        return [
            *(tool("etcd"), f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}"),
            *(f"--listen-peer-urls={self._peer}", f"--initial-advertise-peer-urls={self._peer}"),
            f"--initial-cluster=default={self._peer}",
        ]


class ApiServer(Daemon):
    def __init__(self, folder, etcd):
        super().__init__(folder)
        self.authority = authority = Authority(folder / "certificates")
        token = secrets.token_hex(16)
        self.port = port = free_port()
        cert, key = authority.issue("api")
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self._flags = {
            "etcd-servers": etcd.url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": port,
            "tls-cert-file": cert,
            "tls-private-key-file": key,
            "token-auth-file": folder / "tokens.csv",
            "service-account-issuer": f"https://127.0.0.1:{port}",
            "service-account-key-file": cert,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.96.0.0/24",
            "kubelet-client-certificate": cert,
            "kubelet-client-key": key,
            "kubelet-preferred-address-types": "Hostname",
        }
        # The only cluster that kubectl knows of, so that no test can reach a developer's own.
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(authority.file)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))

    def command(self):
        return [tool("kube-apiserver"), *(f"--{name}={value}" for name, value in self._flags.items())]

    def answers(self):
        return self.kubectl("get", "--raw=/readyz").returncode == 0

    def kubectl(self, *arguments, stdin=None):
        own = (f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}")
        return subprocess.run(
            [tool("kubectl"), *own, *arguments], input=stdin, capture_output=True, text=True
        )


@contextmanager
def api_server(folder):
    etcd = Etcd(folder / "etcd")
    api = ApiServer(folder / "api", etcd)
    with ExitStack() as stack:
        for daemon in (etcd, api):
            stack.callback(daemon.kill)
            daemon.launch()
        api.wait()
        yield api
