"""Runs the image as a pod would, without a kubelet."""

import json
import os
import ssl
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
import pytest

import backprop
from tests.certificates import Authority
from tests.cluster.daemon import run
from tests.cluster.images import build_image, image_store
from tests.e2e.tables import blobs
from tests.harness import READY

pytestmark = pytest.mark.timeout(1800)

# buildah's own `run` cannot make the root read-only. Arguments: the root, the volume, the user and a command.
CONTAINER = """
root=$1 volume=$2 user=$3; shift 3
mount --bind "$root" "$root"
mount --bind "$volume" "$root/data"
mount --rbind /dev "$root/dev"
mount --rbind /proc "$root/proc"
mount -t tmpfs tmpfs "$root/tmp"
mount -o remount,bind,ro "$root"
exec chroot --userspec="$user" --groups= "$root" env -i "$@"
"""


class Image(NamedTuple):
    root: Path
    config: dict

    def command(self, volume, *arguments, **variables):
        environment = [*self.config["Env"], *(f"{name}={value}" for name, value in variables.items())]
        program = [*self.config["Entrypoint"], *(arguments or self.config["Cmd"])]
        return [
            *("unshare", "--mount", "sh", "-ec", CONTAINER, "sh", self.root, volume, self.config["User"]),
            *environment,
            *program,
        ]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    with image_store(tmp_path_factory.mktemp("images")) as buildah:
        build_image(buildah, "localhost/backpropd")
        config = json.loads(buildah("inspect", "--type=image", "localhost/backpropd"))["OCIv1"]["config"]
        yield Image(Path(buildah("mount", buildah("from", "--pull=never", "localhost/backpropd"))), config)


@pytest.fixture
def volume(image, tmp_path):
    """As Kubernetes mounts one: it belongs to root, and to the pod's group."""
    os.chown(tmp_path, 0, int(image.config["User"].partition(":")[2]))
    tmp_path.chmod(0o2770)
    return tmp_path


def test_the_image_refuses_to_serve_unguarded(image, volume):
    result = subprocess.run(image.command(volume), capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "needs --tokens-file" in result.stderr


def test_the_image_trains_and_predicts_as_non_root_on_a_read_only_root(image, volume):
    token = run(*image.command(volume, "token", "--tokens-file=/data/tokens", "--role=train")).strip()
    authority = Authority(volume / "tls")
    cert, key = (f"/data/tls/{file.name}" for file in authority.issue("server"))
    run("chmod", "-R", "g+rX", volume / "tls")
    command = image.command(
        volume,
        BACKPROPD_LISTEN="127.0.0.1:0",
        BACKPROPD_HTTP_LISTEN="127.0.0.1:0",
        BACKPROPD_TOKENS_FILE="/data/tokens",
        BACKPROPD_TLS_CERT=cert,
        BACKPROPD_TLS_KEY=key,
        BACKPROPD_WORKERS=1,
    )
    began = time.monotonic()
    with ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(server.kill)
        address, url = READY.match(server.stdout.readline()).groups()
        print(f"ready in {time.monotonic() - began:.1f} s")
        assert httpx.get(f"{url}/readyz", verify=ssl.create_default_context(cafile=authority.file)).is_success
        with backprop.Client(address, token=token, tls_ca=authority.file) as bp:
            bp.train(blobs(1000), "label", model="imaged").wait()
            rows = blobs(200, seed=1)
            assert (bp.predict("imaged", rows).values == rows["label"]).mean() > 0.8

        assert set(psutil.Process(server.pid).uids()) == {10001}
        inside = Path(f"/proc/{server.pid}/root")
        assert os.statvfs(inside).f_flag & os.ST_RDONLY
        built, used = (
            sorted(file.name for file in (inside / cache).rglob("*.nbc"))
            for cache in ("opt/backprop/engine", "tmp/numba")
        )
        assert used == built != [], "the engine was compiled again"
        server.terminate()
        assert server.wait(60) == 0
