"""Real PostgreSQL, S3 and Temporal servers."""

import itertools
import json
import os
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import grpc
import httpx
import obstore
import psycopg
import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store
from temporalio.api.workflowservice import v1 as temporal

from tests.certificates import Authority
from tests.cluster.daemon import Daemon, free_port, run, tool

BUCKET = "backprop"
ACCESS_KEY = "tester"
READER_KEY = "reader"
SECRET_KEY = "s3-secret"


class PostgreSQL(Daemon):
    """The role `admin` is let in as it is. Any other needs TLS, a password and a client certificate."""

    def __init__(self, folder, authority):
        super().__init__(folder)
        self.port = free_port()
        self.url = f"postgresql://admin@127.0.0.1:{self.port}/postgres?sslmode=disable"
        # PostgreSQL refuses root. In a user namespace, root's files are still its own under another number.
        self._as_user = ["unshare", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []
        data = folder / "data"
        (cert, key) = authority.issue("postgresql")
        key.chmod(0o600)
        run(*self._as_user, tool("initdb"), data, "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync")
        (data / "pg_hba.conf").write_text(
            "host all admin 127.0.0.1/32 trust\n"
            "host replication admin 127.0.0.1/32 trust\n"
            "hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-full\n"
        )
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",  # in the folder, so that a kill leaves nothing elsewhere
            "max_connections": 200,
            "fsync": "off",  # tests kill processes, never the machine
            "ssl": "on",
            "ssl_cert_file": cert,
            "ssl_key_file": key,
            "ssl_ca_file": authority.file,
        }

    def command(self):
        flags = [f"--{name}={value}" for name, value in self._settings.items()]
        return [*self._as_user, tool("postgres"), "-D", self.folder / "data", *flags]

    def execute(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else True

    def answers(self):
        with suppress(psycopg.OperationalError):
            return self.execute("SELECT 1")


class Standby(PostgreSQL):
    def __init__(self, folder, primary):
        Daemon.__init__(self, folder)
        self.port = free_port()
        self._as_user = primary._as_user
        self.url = primary.url.replace(f":{primary.port}/", f":{self.port}/")
        self._settings = primary._settings | {"port": self.port}
        flags = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        run(*self._as_user, tool("pg_basebackup"), "-d", primary.url, "-D", folder / "data", *flags)


class S3(Daemon):
    """SeaweedFS, on one port with TLS and one without."""

    def __init__(self, folder, authority):
        super().__init__(folder)
        self.port = free_port()
        self.tls_port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.tls_url = f"https://127.0.0.1:{self.tls_port}"
        keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
        user = {"name": "tester", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        reading = {"accessKey": READER_KEY, "secretKey": SECRET_KEY}
        reader = {"name": "reader", "credentials": [reading], "actions": ["Read", "List"]}
        (folder / "users.json").write_text(json.dumps({"identities": [user, reader]}))
        cert, key = authority.issue("s3")
        self._filer_port = free_port()
        parts = ["master.port", "master.port.grpc", "volume.port", "volume.port.grpc"]
        self._flags = {part: free_port() for part in [*parts, "filer.port.grpc", "s3.port.grpc"]} | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
            "filer.port": self._filer_port,
            "filer.localSocket": folder / "filer.sock",
            "s3": "true",
            "s3.port": self.port,
            "s3.port.https": self.tls_port,
            "s3.port.iceberg": 0,
            "s3.cert.file": cert,
            "s3.key.file": key,
            "s3.config": folder / "users.json",
            "s3.localSocket": folder / "s3.sock",
        }

    def command(self):
        return [tool("weed"), "server", *(f"-{name}={value}" for name, value in self._flags.items())]

    def kill(self):
        super().kill()
        for part in ("master", "volume", "filer", "s3"):  # it has no flag to keep these in its folder
            Path(f"/tmp/seaweedfs-{part}-grpc-{self._flags[f'{part}.port.grpc']}.sock").unlink(
                missing_ok=True
            )

    def variables(self):
        """With keys, the client never asks a cloud's metadata service. That is pointed here even so."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_METADATA_ENDPOINT": self.url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
        }

    def answers(self):
        """For up to 20 s after a start it holds writes back, so the first is made here."""
        with suppress(httpx.TransportError, BaseError, FileNotFoundError):
            httpx.post(f"http://127.0.0.1:{self._filer_port}/buckets/{BUCKET}/", verify=False)
            store = S3Store(BUCKET, client_options={"allow_http": True}, retry_config={"max_retries": 0})
            obstore.put(store, "warm", bytes(2**20))
            return obstore.get(store, "warm").bytes()


class Temporal(Daemon):
    def __init__(self, folder):
        super().__init__(folder)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"

    def command(self):
        return [
            *(tool("temporal"), "server", "start-dev", "--headless", "--log-level=error"),
            *("--ip=127.0.0.1", f"--port={self.port}", f"--db-filename={self.folder / 'temporal.db'}"),
            *("--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF"),
        ]

    def channel(self):
        return grpc.insecure_channel(
            self.address, [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        )

    def answers(self):
        with suppress(grpc.RpcError), self.channel() as channel:
            request = temporal.DescribeNamespaceRequest(namespace="default")
            return temporal.WorkflowServiceStub(channel).DescribeNamespace(request, timeout=5)

    def terminate_workflow(self, name):
        with self.channel() as channel:
            request = temporal.TerminateWorkflowExecutionRequest(
                namespace="default", workflow_execution={"workflow_id": name}
            )
            temporal.WorkflowServiceStub(channel).TerminateWorkflowExecution(request, timeout=30)


class Services:
    """While it is open, this process's AWS_* variables name its S3 server and nothing else."""

    def __init__(self, names=()):
        """`names` are what else their certificates are good for."""
        self._names = names

    def __enter__(self):
        self._numbers = itertools.count(1)
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="backprop-")))
            self.authority = Authority(folder / "certificates", self._names)
            self.postgresql = PostgreSQL(folder / "postgresql", self.authority)
            self.s3 = S3(folder / "s3", self.authority)
            self.temporal = Temporal(folder / "temporal")

            environment = stack.enter_context(pytest.MonkeyPatch.context())
            for name in [name for name in os.environ if name.startswith(("AWS_", "PG"))]:
                environment.delenv(name)
            for name, value in (
                self.s3.variables() | {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
            ).items():
                environment.setenv(name, value)

            daemons = (self.s3, self.temporal, self.postgresql)
            for daemon in daemons:
                stack.callback(daemon.kill)
                daemon.launch()
            for daemon in daemons:
                daemon.wait()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def new_backend(self):
        """The flags of an empty store. A schema is hundreds of files lighter than a database."""
        name = f"store{next(self._numbers)}"
        self.postgresql.execute(f"CREATE SCHEMA {name}")
        return {
            "database_url": f"{self.postgresql.url}&options=-csearch_path%3D{name}",
            "blob_url": f"s3://{BUCKET}/{name}",
            "temporal": self.temporal.address,
            "temporal_task_queue": name,
        }
