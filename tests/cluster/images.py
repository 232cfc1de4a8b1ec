"""Builds deploy/Dockerfile with buildah. Needs root, or `buildah unshare`.

BASE_IMAGE names the base. Without it, debootstrap makes one, so that no registry is needed. pip is given this
environment's PIP_INDEX_URL and PIP_CERT.
"""

import os
import shutil
from contextlib import contextmanager

from tests.cluster.daemon import ROOT, run


@contextmanager
def image_store(folder):
    """Gives a function that runs buildah on images of its own."""

    def buildah(*arguments):
        own = (f"--root={folder / 'root'}", f"--runroot={folder / 'run'}", "--storage-driver=vfs")
        return run("buildah", *own, *arguments, env=os.environ | {"BUILDAH_ISOLATION": "chroot"}).strip()

    try:
        yield buildah
    finally:
        shutil.rmtree(folder)


def debian_with_python():
    folder = ROOT / ".tools/image-base"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        run("debootstrap", "--variant=minbase", "--include=python3-venv,ca-certificates", "bookworm", partial)
        partial.rename(folder)
    return folder


def build_image(buildah, name):
    if not (base := os.environ.get("BASE_IMAGE")):
        base = "localhost/base"
        container = buildah("from", "scratch")
        buildah("add", container, debian_with_python(), "/")
        buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", container)
        buildah("commit", "--rm", container, base)
    options = [f"--build-arg=BASE_IMAGE={base}"]
    if index := os.environ.get("PIP_INDEX_URL"):
        options += [f"--build-arg=PIP_INDEX_URL={index}"]
    if authorities := os.environ.get("PIP_CERT"):
        options += [f"--volume={authorities}:/run/index.pem:ro", "--build-arg=PIP_CERT=/run/index.pem"]
    buildah("bud", *options, "--file", ROOT / "deploy/Dockerfile", f"--tag={name}", ROOT)
