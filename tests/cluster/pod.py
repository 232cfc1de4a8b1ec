"""Does for one workload of an overlay what the kubelet would, with a process in place of the container."""

import httpx

from tests.harness import Server


class Pod(Server):
    """Paths move under the folder, and addresses to free ports of loopback. The rest is the manifest's."""

    def __init__(self, folder, workload, overlay, secrets):
        self.spec = workload["spec"]["template"]["spec"]
        [self.container] = self.spec["containers"]
        claims = [claim["metadata"]["name"] for claim in workload["spec"].get("volumeClaimTemplates", [])]
        volumes = {name: {} for name in claims} | {volume["name"]: volume for volume in self.spec["volumes"]}
        self.root = folder / "root"
        for mount in self.container["volumeMounts"]:
            self._mount(mount["mountPath"], volumes[mount["name"]].get("secret"), secrets)

        maps = {each["metadata"]["name"]: each["data"] for each in overlay if each["kind"] == "ConfigMap"}
        self.variables = {}
        for source in self.container["envFrom"]:
            [(kind, reference)] = source.items()
            self.variables |= {"configMapRef": maps, "secretRef": secrets}[kind][reference["name"]]
        self.variables |= {variable["name"]: variable["value"] for variable in self.container["env"]}

        [command] = self.container["args"]
        env = {name: self._localized(value) for name, value in self.variables.items()}
        super().__init__(folder, command=command, env=env)
        self.flags = {"stop_with_stdin": True}

    def port_of(self, name):
        return {port["name"]: port["containerPort"] for port in self.container["ports"]}[name]

    def probe(self, kind):
        """The status that the kubelet sees. It sends no credentials, and checks no certificate."""
        wanted = self.container[f"{kind}Probe"]["httpGet"]
        assert self.variables["BACKPROPD_HTTP_LISTEN"] == f"0.0.0.0:{self.port_of(wanted['port'])}"
        url = f"{wanted['scheme']}://{self.http_url.partition('://')[2]}{wanted['path']}"
        return httpx.get(url, verify=False, timeout=30).status_code

    def _mount(self, path, secret, secrets):
        folder = self.root / path.lstrip("/")
        folder.mkdir(parents=True)
        if secret and not (secret.get("optional") and secret["secretName"] not in secrets):
            assert secret["defaultMode"] & 0o040, "the files belong to root, and to our group"
            assert "fsGroup" in self.spec["securityContext"]
            for name, content in secrets[secret["secretName"]].items():
                (folder / name).write_text(content)

    def _localized(self, value):
        if value.startswith("/"):
            assert any(value.startswith(f"{mount['mountPath']}/") for mount in self.container["volumeMounts"])
            return f"{self.root}{value}"
        return "127.0.0.1:0" if value.startswith("0.0.0.0:") else value
