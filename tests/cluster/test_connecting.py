"""Reaching the three services: TLS, credentials, settings that cannot work, and losing touch."""

import httpx
import pytest

from tests.certificates import Authority
from tests.cluster.network import Link, temporal_gateway
from tests.cluster.services import READER_KEY
from tests.e2e.tables import QUICK, blobs
from tests.harness import backpropd, wait_until

PASSWORD = "pass@word"
API_KEY = "temporal-key"


def refusal(command, folder, flags, **variables):
    """What a process says as it declines to start."""
    flags = {"data_dir": folder, "http_listen": "127.0.0.1:0", "listen": "127.0.0.1:0"} | flags
    given = {f"BACKPROPD_{name.upper()}": str(value) for name, value in flags.items() if value}
    result = backpropd(command, **given, **variables)
    assert result.returncode == 1, result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr


@pytest.fixture(scope="module")
def guarded(services, tmp_path_factory):
    """The flags and variables of a store that only TLS and credentials open."""
    authority = services.authority
    flags = services.new_backend()
    cert, key = authority.issue("guest")
    key.chmod(0o600)
    services.postgresql.execute(f"CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'")
    services.postgresql.execute("CREATE SCHEMA AUTHORIZATION guest")
    key_file = tmp_path_factory.mktemp("secret") / "api-key"
    key_file.write_text(f"{API_KEY}\n")
    with temporal_gateway(services.temporal, authority, API_KEY) as gateway:
        flags |= {
            "database_url": f"postgresql://guest@127.0.0.1:{services.postgresql.port}/postgres?sslmode=verify-full",
            "temporal": gateway,
            "temporal_tls_ca": authority.file,
            "temporal_tls_cert": cert,
            "temporal_tls_key": key,
            "temporal_api_key_file": key_file,
        }
        variables = {
            "PGPASSWORD": PASSWORD,
            "PGSSLROOTCERT": authority.file,
            "PGSSLCERT": cert,
            "PGSSLKEY": key,
            "AWS_ENDPOINT_URL": services.s3.tls_url,
            "AWS_CA_BUNDLE": authority.file,
        }
        yield flags, variables


def test_a_job_runs_over_tls_with_credentials_for_all_three(start, guarded):
    flags, variables = guarded
    server = start(**flags, env=variables, workers=1, log_level="debug")
    with server.client() as bp:
        version = bp.train(blobs(), "label", model="guarded", **QUICK).wait()
        assert bp.predict("guarded", blobs(3)).version == version.name
    log = server.log_file.read_text()
    assert PASSWORD not in log
    assert API_KEY not in log


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ("PGPASSWORD", "password authentication failed"),
        ("PGSSLROOTCERT", "certificate verify failed"),
        ("AWS_SECRET_ACCESS_KEY", "refuses the server's credentials"),
        ("AWS_CA_BUNDLE", "blob store cannot be reached"),
        ("temporal_api_key_file", "wrong API key"),
        ("temporal_tls_ca", "UnknownIssuer"),
    ],
)
def test_a_wrong_credential_or_authority_stops_the_start(guarded, tmp_path, wrong, cause):
    (tmp_path / "other-key").write_text("other")
    other = tmp_path / "other-key" if "key" in wrong else Authority(tmp_path / "stranger").file
    flags, variables = ({**settings} for settings in guarded)
    (flags if wrong.islower() else variables)[wrong] = other
    assert cause in refusal("serve", tmp_path / "data", flags, **variables)


@pytest.mark.parametrize(
    ("command", "change", "cause"),
    [
        ("serve", {"temporal": ""}, "add --temporal"),
        ("serve", {"blob_url": ""}, "--database-url and --blob-url go together"),
        ("serve", {"database_url": "", "blob_url": ""}, "add --database-url and --blob-url"),
        ("worker", {"database_url": "", "blob_url": "", "temporal": ""}, "a cluster needs"),
        ("serve", {"database_url": "mysql://127.0.0.1/x"}, "postgresql://"),
        ("serve", {"database_url": "postgresql://a:100%secret@127.0.0.1:1/x"}, "percent-encode"),
        ("serve", {"database_url": "postgresql://a:secret@127.0.0.1:1/x"}, "Connection refused"),
        ("serve", {"blob_url": "s3://key:secret@bucket"}, "s3://BUCKET/PREFIX"),
        ("serve", {"blob_url": "s3://absent"}, "bucket cannot be found"),
        ("worker", {"temporal": "127.0.0.1:1"}, "cannot be reached at 127.0.0.1:1"),
        ("worker", {"temporal": "127.0.0.1:port"}, "HOST:PORT"),
        ("serve", {"temporal_namespace": "absent"}, "namespace 'absent'"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_the_start(backend, tmp_path, command, change, cause):
    message = refusal(command, tmp_path, backend | change)
    assert cause in message
    assert "secret" not in message


def test_keys_that_may_only_read_stop_the_start(backend, tmp_path):
    assert "the right to PutObject" in refusal("serve", tmp_path, backend, AWS_ACCESS_KEY_ID=READER_KEY)


def test_an_endpoint_without_a_scheme_is_refused(backend, tmp_path):
    assert "AWS_ENDPOINT_URL must be" in refusal("serve", tmp_path, backend, AWS_ENDPOINT_URL="127.0.0.1:1")


def test_a_replica_that_is_cut_off_is_alive_but_not_ready(start, backend, services):
    with Link(services.postgresql.port) as database, Link(services.s3.port) as bucket:
        url = backend["database_url"].replace(f":{services.postgresql.port}/", f":{database.port}/")
        endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{bucket.port}"}
        server = start(**backend | {"database_url": url}, env=endpoint, workers=1)
        with server.client() as bp, httpx.Client(base_url=server.http_url, timeout=30) as http:
            bp.train(blobs(), "label", model="loaded", **QUICK).wait()
            bp.predict("loaded", blobs(3))
            for link, fail in ((database, database.cut), (bucket, bucket.stall)):
                assert 'backprop_jobs{state="succeeded"} 1' in http.get("/metrics").text
                fail()
                wait_until(lambda: http.get("/readyz").status_code == 503)
                assert http.get("/healthz").status_code == 200
                metrics = http.get("/metrics").text
                assert "backprop_ready 0" in metrics
                assert "backprop_jobs{" not in metrics, "a stale count would mislead the autoscaler"
                assert bp.predict("loaded", blobs(3)).version == "loaded@1"
                link.mend()
                wait_until(lambda: http.get("/readyz").status_code == 200)
