"""The images that the node is given, since it can pull none.

An emulated containerd imports about a megabyte a second. So the image is unpacked here, and the node
imports its configuration with one empty layer. The guest then mounts the files in that layer's place.
"""

import json
import shutil

from tests.cluster.images import build_image, image_store

IMAGE = "localhost/backpropd"
TAG = "tested"
PAUSE = "localhost/pause:latest"


def write_images(folder):
    """Writes the image's files as `root`, and an archive for it and for the pause image."""
    folder.mkdir()
    with image_store(folder / "store") as buildah:
        build_image(buildah, "built")
        shutil.move(buildah("mount", buildah("from", "--pull=never", "built")), folder / "root")
        config = json.loads(buildah("inspect", "--type=image", "built"))["OCIv1"]["config"]
        _write_archive(buildah, f"{IMAGE}:{TAG}", config, folder / "backpropd.tar")
        pausing = config | {"Entrypoint": ["sleep"], "Cmd": ["infinity"], "WorkingDir": "/"}
        _write_archive(buildah, PAUSE, pausing, folder / "pause.tar")


def _write_archive(buildah, name, config, file):
    container = buildah("from", "scratch")
    buildah(
        "config",
        *(f"--env={variable}" for variable in config["Env"]),
        f"--entrypoint={json.dumps(config['Entrypoint'])}",
        f"--cmd={json.dumps(config['Cmd'])}",
        f"--user={config['User']}",
        f"--workingdir={config['WorkingDir']}",
        container,
    )
    buildah("commit", "--rm", container, f"docker-archive:{file}:{name}")
