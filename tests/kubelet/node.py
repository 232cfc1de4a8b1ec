"""A Kubernetes node in a QEMU guest, since a kubelet changes the kernel settings and cgroups of its machine.

It is emulated in software, which works wherever QEMU does. It has no network but for the ports
that are forwarded, each way, on this machine's loopback.
"""

import json
import shlex
import shutil
import time

from tests.cluster.daemon import ROOT, Daemon, free_port, run, tool
from tests.kubelet.images import PAUSE, write_images

TOOLS = ROOT / ".tools/kubelet"
# In the guest, this address and these names lead to the ports that are forwarded out of it.
OUTSIDE = "10.0.2.100"
OUTSIDE_NAMES = ("db.example.com", "s3.example.com", "temporal.example.com")
NODE_PORT = 30051

# It has AVX2, for the image's compiled engine. The features that are off are slow to emulate.
_PROCESSOR = "max,erms=off,la57=off,smap=off,pku=off"
_KERNEL_FLAGS = "console=ttyS0 quiet root=/dev/vda rw net.ifnames=0 panic=-1"
# With random addresses, QEMU would translate Python's code again for each process.
_QUICKER = "norandmaps mitigations=off init_on_alloc=0 nowatchdog"


class Node(Daemon):
    """`outward` maps ports of OUTSIDE to ports here. `address` leads to the node's NODE_PORT."""

    def __init__(self, folder, api, outward):
        assert (TOOLS / "root").exists(), "the guest is not installed; run tests/kubelet/install"
        super().__init__(folder)
        self._api = api
        kubelet_port, port = free_port(), free_port()
        self.address = f"localhost:{port}"
        self._inward = {kubelet_port: kubelet_port, port: NODE_PORT}
        self._outward = outward | {6443: api.port}
        # The disks are sparse. The root is large enough for the scratch space that the pods request.
        self._write_disk("root", TOOLS / "root", "300G")
        given = self._gather_files(kubelet_port)
        self._write_disk("given", given, "8G")
        shutil.rmtree(given)

    def _gather_files(self, kubelet_port):
        given = self.folder / "given"
        (given / "bin").mkdir(parents=True)
        write_images(given / "images")
        for program in (tool("kubelet"), tool("kube-proxy"), TOOLS / "dns/bin/coredns"):
            shutil.copy(program, given / "bin")
        shutil.copy(ROOT / "tests/kubelet/init", given)
        shutil.copy(self._api.authority.file, given / "ca.pem")
        config = json.loads(self._api.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {
            "server": f"https://{OUTSIDE}:6443",
            "tls-server-name": "localhost",
            "certificate-authority": "/mnt/ca.pem",
        }
        (given / "kubeconfig").write_text(json.dumps(config))
        settings = {
            "PAUSE": PAUSE,
            "KUBELET_PORT": str(kubelet_port),
            "OUTSIDE": OUTSIDE,
            "OUTSIDE_NAMES": " ".join(OUTSIDE_NAMES),
        }
        lines = [f"{name}={shlex.quote(value)}\n" for name, value in settings.items()]
        (given / "settings").write_text("".join(lines))
        return given

    def _write_disk(self, name, source, size):
        flags = ("-q", "-O", "^has_journal", "-N", 400_000)
        run("mkfs.ext4", *flags, "-d", source, self.folder / f"{name}.img", size)

    def command(self):
        network = ["user", "restrict=on", "ipv6=off", "model=virtio-net-pci"]
        network += [f"hostfwd=tcp:127.0.0.1:{here}-:{there}" for here, there in self._inward.items()]
        # Only a command gives each connection one of its own. QEMU reads two commas as one.
        network += [
            f"guestfwd=tcp:{OUTSIDE}:{there}-cmd:socat STDIO TCP:127.0.0.1:{here},,nodelay"
            for there, here in self._outward.items()
        ]
        start = 'init=/bin/sh -- -c "mount -r /dev/vdb /mnt && exec /mnt/init"'
        drive = "format=raw,if=virtio,cache=unsafe"
        return [
            *("nice", "qemu-system-x86_64", "-machine", "q35,accel=tcg", "-cpu", _PROCESSOR),
            *("-m", "8G", "-nodefaults", "-display", "none", "-no-reboot"),
            *("-serial", "file:/dev/stdout", "-nic", ",".join(network), "-device", "virtio-rng-pci"),
            *("-drive", f"file=root.img,{drive}", "-drive", f"file=given.img,{drive}"),
            *("-kernel", TOOLS / "root/vmlinuz", "-initrd", TOOLS / "root/initrd.img"),
            *("-append", f"{_KERNEL_FLAGS} {_QUICKER} {start}"),
        ]

    def answers(self):
        time.sleep(5)  # or kubectl would take the processor from the guest
        return self._api.kubectl("wait", "--for=condition=Ready", "node/localhost").returncode == 0

    def kill(self):
        super().kill()
        for disk in self.folder.glob("*.img"):
            disk.unlink()
