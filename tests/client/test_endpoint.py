import pytest

from backprop import InvalidArgument
from backprop.calls.endpoint import Endpoint

# An Endpoint only holds settings: nothing here opens a connection.


@pytest.mark.parametrize(
    "address", ["localhost:1", "127.0.0.2:1", "[::1]:1", "dns:///localhost:1", "unix:/tmp/s"]
)
def test_a_token_goes_in_clear_to_this_machine(address):
    assert Endpoint(address, token="t\n").metadata == (("authorization", "Bearer t"),)


@pytest.mark.parametrize(
    "address", ["ml.invalid:1", "localhost.invalid:1", "dns:///ml.invalid", "ipv4:127.0.0.1:1,192.0.2.1:1"]
)
def test_a_token_leaves_this_machine_only_over_tls_or_when_told_to(address, monkeypatch):
    monkeypatch.setenv("BACKPROP_TOKEN", "secret")
    with pytest.raises(InvalidArgument, match="in clear") as refusal:
        Endpoint(address)
    assert "secret" not in str(refusal.value)
    assert Endpoint(address, tls=True).credentials
    assert Endpoint(address, insecure=True).metadata
    monkeypatch.setenv("BACKPROP_INSECURE", "0")
    with pytest.raises(InvalidArgument):
        Endpoint(address)


def test_a_missing_certificate_is_named(tmp_path):
    with pytest.raises(InvalidArgument, match="cannot read tls_ca"):
        Endpoint("localhost:1", tls_ca=tmp_path / "absent.pem")
