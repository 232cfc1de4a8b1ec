"""The flags of `backpropd`, and the settings that they add up to. Each flag is also BACKPROPD_<FLAG>."""

import dataclasses
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from backprop.errors import FailedPrecondition, InvalidArgument
from backpropd.config.limits import GIB, Limits, flag_of
from backpropd.config.machine import usable_cores, usable_memory
from backpropd.config.settings import Address, Listeners, Location, Settings, Temporal

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_SECONDS = click.FloatRange(0, 86400)
_POSITIVE_SECONDS = click.FloatRange(0, 86400, min_open=True)


def flag(name: str, meaning: str, **details: Any) -> Decorator:
    variable = f"BACKPROPD_{name.removeprefix('--').replace('-', '_').upper()}"
    return click.option(name, help=meaning, envvar=variable, show_default=True, **details)


def _combined(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _address(name: str, meaning: str, default: str) -> Decorator:
    return flag(name, meaning, default=default, type=Address.parse, metavar="HOST:PORT")


serving_flags = _combined(
    _address("--listen", "Where to serve gRPC. Port 0 takes a free one.", "127.0.0.1:50051"),
    flag(
        "--serving-processes",
        "Processes that answer calls.  "
        "[default: on Linux, one for each core and 2 GiB, up to 4; in a cluster, one]",
        type=click.IntRange(1, 256),
    ),
)

store_flags = _combined(
    flag(
        "--data-dir",
        "Where datasets, jobs and models are kept. In a cluster, only scratch files.",
        default="~/.backprop",
        type=click.Path(file_okay=False, path_type=Path),
    ),
    flag("--database-url", "A cluster's database: postgresql://USER@HOST/NAME.", default=""),
    flag("--blob-url", "A cluster's bucket: s3://BUCKET/PREFIX.", default=""),
)

process_flags = _combined(
    _address("--http-listen", "Where to serve HTTP.", "127.0.0.1:8080"),
    store_flags,
    flag(
        "--workers",
        "Jobs to train at one time.  [default: one for each core; none on a cluster's API replica]",
        type=click.IntRange(0),
    ),
    flag("--tokens-file", "Require a bearer token from this file.", type=_FILE),
    flag("--tls-cert", "Serve TLS with this PEM certificate chain.", type=_FILE),
    flag("--tls-key", "The certificate's private key.", type=_FILE),
    flag("--tls-client-ca", "Require client certificates signed by this authority.", type=_FILE),
    flag(
        "--mesh-provides-tls", "Serve other machines without TLS, since a service mesh adds it.", is_flag=True
    ),
    flag("--temporal", "A cluster's Temporal server.", metavar="HOST:PORT"),
    flag("--temporal-namespace", "Its namespace.", default="default"),
    flag("--temporal-task-queue", "The task queue of this cluster alone.", default="backprop"),
    flag("--temporal-tls", "Use TLS. The four flags below imply it.", is_flag=True),
    flag("--temporal-tls-ca", "The authority that signed Temporal's certificate.", type=_FILE),
    flag("--temporal-tls-cert", "A client certificate for Temporal.", type=_FILE),
    flag("--temporal-tls-key", "Its private key.", type=_FILE),
    flag("--temporal-api-key-file", "A file that holds an API key for Temporal.", type=_FILE),
    flag(
        "--checkpoint-seconds",
        "Time between checkpoints.  [default: 10, or as much more as keeps their cost under 2%]",
        type=_POSITIVE_SECONDS,
    ),
    flag(
        "--collect-seconds",
        "How long deleted files stay for their readers.",
        default=60.0,
        type=_POSITIVE_SECONDS,
    ),
    flag("--drain-delay-seconds", "On SIGTERM, how long to go on taking calls.", default=0.0, type=_SECONDS),
    flag(
        "--drain-seconds", "After that, how long open calls and checkpoints get.", default=20.0, type=_SECONDS
    ),
    flag(
        "--log-level",
        "The lowest level that is logged.",
        default="info",
        type=click.Choice(["debug", "info", "warning", "error"]),
    ),
    flag(
        "--stop-with-stdin", "Stop when standard input closes, as it does when a parent dies.", is_flag=True
    ),
    *(
        flag(
            flag_of(limit.name),
            limit.metadata["help"],
            default=limit.default,
            type=click.IntRange(0),
            metavar="N",
        )
        for limit in dataclasses.fields(Limits)
    ),
)


def location_from(flags: dict[str, Any]) -> Location:
    location = Location(flags["data_dir"].expanduser().absolute(), flags["database_url"], flags["blob_url"])
    if location.database_url and not location.database_url.startswith(("postgresql://", "postgres://")):
        raise InvalidArgument("--database-url must start with postgresql://")
    if location.blob_url and not location.blob_url.startswith("s3://"):
        raise InvalidArgument("--blob-url must start with s3://")
    if bool(location.database_url) != bool(location.blob_url):
        raise InvalidArgument("--database-url and --blob-url go together")
    if location.database_url and not all(map(importlib.util.find_spec, ("psycopg", "obstore", "temporalio"))):
        raise FailedPrecondition("a cluster needs more drivers: install backpropd with its [cluster] extra")
    return location


def _default_serving_processes(cores: int) -> int:
    """Each process takes memory even while idle, and gets only a share of the model cache."""
    return max(1, min(cores, usable_memory() // (2 * GIB), 4)) if sys.platform == "linux" else 1


def settings_from(flags: dict[str, Any]) -> Settings:
    """Raises InvalidArgument for flags that cannot work together."""
    cores = usable_cores()
    limits = {limit.name: flags[f"max_{limit.name}"] for limit in dataclasses.fields(Limits)}
    limits["job_memory_bytes"] = limits["job_memory_bytes"] or int(0.8 * usable_memory())
    temporal = None
    if flags["temporal"]:
        names = [field.name for field in dataclasses.fields(Temporal)][1:]
        temporal = Temporal(flags["temporal"], *(flags[f"temporal_{name}"] for name in names))
    workers = flags["workers"]
    if workers is None:
        is_api_replica = temporal and "listen" in flags
        workers = 0 if is_api_replica else cores
    serving_processes = flags.get("serving_processes")
    if serving_processes is None:  # a cluster adds replicas instead
        serving_processes = 1 if temporal else _default_serving_processes(cores)
    return Settings(
        location=location_from(flags),
        listeners=Listeners(
            grpc=flags.get("listen"),
            http=flags["http_listen"],
            tokens_file=flags["tokens_file"],
            tls_cert=flags["tls_cert"],
            tls_key=flags["tls_key"],
            tls_client_ca=flags["tls_client_ca"],
            mesh_provides_tls=flags["mesh_provides_tls"],
        ),
        temporal=temporal,
        limits=Limits(**limits),
        cores=cores,
        workers=workers,
        serving_processes=serving_processes,
        checkpoint_seconds=flags["checkpoint_seconds"],
        collect_seconds=flags["collect_seconds"],
        drain_delay_seconds=flags["drain_delay_seconds"],
        drain_seconds=flags["drain_seconds"],
        log_level=flags["log_level"],
        stop_with_stdin=flags["stop_with_stdin"],
    )
