"""Lines to copy into a shell or a program. Whatever a column is called, it stays a string in them."""

import json
import shlex
from typing import Any

from starlette.requests import Request

from backprop.calls.endpoint import PROJECT_HEADER
from backpropd.config.names import DEFAULT_PROJECT
from backpropd.config.settings import Address, is_loopback
from backpropd.core.service import Service

_TOKEN = '-H "authorization: Bearer $BACKPROP_TOKEN"'
_CERTIFICATE = '{0}cert "$BACKPROP_TLS_CERT" {0}key "$BACKPROP_TLS_KEY"'
_MAX_LINES = 40


class Snippets:
    """For the server as this visitor reaches it. The token is left to the environment."""

    def __init__(self, service: Service, request: Request, project: str) -> None:
        self._project = "" if project == DEFAULT_PROJECT else project
        assert service.grpc_address
        host, port = service.grpc_address
        if host in ("0.0.0.0", "::"):
            host = request.url.hostname or host
        self._grpc = Address(host, port)
        self._has_tls = bool(service.listeners.tls_cert)
        self._needs_certificate = bool(service.listeners.tls_client_ca)
        self._needs_token = not service.access.open
        is_https = self._has_tls or request.headers.get("x-forwarded-proto") == "https"
        self._http = f"{'https' if is_https else 'http'}://{request.url.netloc}"

    def predict(self, version: str, record: dict[str, Any], asked: dict[str, float]) -> dict[str, str]:
        rows = {"records": [record]}
        curl = [f"curl {shlex.quote(f'{self._http}/v1/models/{version}/predict')}", *self._credentials("--")]
        curl += ["-H 'content-type: application/json'", f"-d {_json_word(rows | asked)}"]
        grpcurl = ["grpcurl" if self._has_tls else "grpcurl -plaintext", *self._credentials("-")]
        grpcurl.append(f"-d {_json_word({'model': version, 'rows': rows} | asked)}")
        grpcurl.append(f"{shlex.quote(str(self._grpc))} backprop.v1.PredictionService/Predict")
        cells = "".join(f"    {name!r}: {value!r},\n" for name, value in record.items())
        row = f"row = {{\n{cells}}}" if len(record) <= _MAX_LINES else f"row = {record!r}"
        keywords = "".join(f", {name}={value!r}" for name, value in asked.items())
        shown = "answer.values, answer.lower, answer.upper" if "interval" in asked else "answer.values"
        call = f"answer = bp.predict({version!r}, [row]{keywords})\n    print({shown})"
        python = self._python(call, f"{row}\n")
        return {"curl": " \\\n  ".join(curl), "Python": python, "grpcurl": " \\\n  ".join(grpcurl)}

    def train(self) -> dict[str, str]:
        variables = "".join(f"BACKPROP_{name.upper()}=1 " for name in self._switches())
        command = f"{variables}backprop train churn.csv --target Churn --model churn"
        if self._project:
            command += f" --project {self._project}"
        return {
            "Command": f"{command} \\\n  --server {shlex.quote(str(self._grpc))}",
            "Python": self._python("bp.train('churn.csv', target='Churn', model='churn').wait()"),
        }

    def _credentials(self, dashes: str) -> list[str]:
        flags = []
        if self._needs_token:
            flags.append(_TOKEN)
        if self._project:
            flags.append(f"-H '{PROJECT_HEADER}: {self._project}'")
        if self._needs_certificate:
            flags.append(_CERTIFICATE.format(dashes))
        return flags

    def _switches(self) -> list[str]:
        """The SDK sends a token to another machine only over TLS, or when told that a mesh provides it."""
        if self._has_tls:
            return ["tls"]
        return [] if is_loopback(self._grpc.host) else ["insecure"]

    def _python(self, call: str, before: str = "") -> str:
        arguments = ", ".join([repr(str(self._grpc)), *(f"{name}=True" for name in self._switches())])
        if self._project:
            arguments += f", project={self._project!r}"
        return f"from backprop import Client\n\n{before}with Client({arguments}) as bp:\n    {call}"


def _json_word(value: Any) -> str:
    """JSON as one word of a shell, with nothing in it that a terminal would obey or hide."""
    text = json.dumps(value, ensure_ascii=False)
    return shlex.quote(text if text.isprintable() else json.dumps(value))
