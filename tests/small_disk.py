"""A file system of a few megabytes that really fills up. It takes Linux's user namespaces, and no root."""

import errno
import os
import subprocess
import sys
from pathlib import Path

_PRIVATELY = ("unshare", "--user", "--map-root-user", "--mount")


def is_possible():
    if sys.platform != "linux":
        return False
    return subprocess.run([*_PRIVATELY, "mount", "-t", "tmpfs", "probe", "/tmp"]).returncode == 0


class SmallDisk:
    """Commands that begin with `prefix` see it at `mount`. This process reaches it at `outside`."""

    def __init__(self, mount, megabytes):
        self.mount = mount
        self._megabytes = megabytes

    def __enter__(self):
        self.mount.mkdir()
        script = f'mount -t tmpfs -o size={self._megabytes}m small "$0" && echo mounted && exec cat'
        pipe = subprocess.PIPE
        self._keeper = subprocess.Popen(
            [*_PRIVATELY, "sh", "-c", script, self.mount], stdin=pipe, stdout=pipe
        )
        assert self._keeper.stdout.readline()
        self.prefix = (
            "nsenter",
            f"--target={self._keeper.pid}",
            "--user",
            "--mount",
            "--preserve-credentials",
        )
        self.outside = Path(f"/proc/{self._keeper.pid}/root{self.mount}")
        return self

    def __exit__(self, *_):
        self._keeper.communicate()

    def fill(self):
        """As another program would, to the last byte."""
        with (self.outside / "filler").open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(2**20))
            except OSError as error:
                assert error.errno == errno.ENOSPC

    def empty(self):
        (self.outside / "filler").unlink(missing_ok=True)

    def free_bytes(self):
        status = os.statvfs(self.outside)
        return status.f_bavail * status.f_frsize
