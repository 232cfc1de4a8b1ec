"""A real nginx on loopback."""

import getpass
import grp
import os
import socket
from contextlib import suppress

from tests.cluster.daemon import ROOT, Daemon, free_port

PROGRAM = ROOT / ".tools/nginx/sbin/nginx"


class Nginx(Daemon):
    """`servers` is the inside of `http`, with LISTEN for the address."""

    def __init__(self, folder, servers):
        assert PROGRAM.exists(), "nginx is not installed; run .ci/install-interop-tools"
        super().__init__(folder)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (folder / "nginx.conf").write_text(f"""
            daemon off;
            user {getpass.getuser()} {grp.getgrgid(os.getgid()).gr_name};
            pid pid;
            error_log stderr info;
            events {{}}
            http {{
                access_log off;
                {" ".join(f"{module}_temp_path {module};" for module in modules)}
                {servers.replace("LISTEN", self.address)}
            }}
        """)

    def command(self):
        return [PROGRAM, "-p", self.folder, "-e", "stderr", "-c", "nginx.conf"]

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def logged(self, words):
        return self.log_file.read_text().count(words)
