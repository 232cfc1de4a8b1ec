"""Release 0.1.0's records, brought to the present format on either kind of database."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from backprop import v1 as pb
from backpropd.store import Store
from backpropd.store.admin.data_folder import locked_store
from backpropd.store.database import schema, upgrade
from tests.store.records import add_job, add_project, add_version, own

FIRST = Path(__file__).parents[1] / "fixtures/format-0001-1/data"
FINDINGS = [pb.Finding(code="unused_column"), pb.Finding(code="target_leak")]


@pytest.fixture
def old(new_location, tmp_path, monkeypatch):
    """The location of a store in the first format, whose finished job has findings."""
    location = new_location()
    folder = shutil.copytree(FIRST, location.folder, dirs_exist_ok=True)
    with closing(sqlite3.connect(folder / "backprop.db")) as records:
        found = pb.Job(findings=FINDINGS).SerializeToString()  # messages merge when they are joined
        [(record,)] = records.execute("SELECT record FROM jobs WHERE model = 'kept'")
        with records:
            records.execute("UPDATE jobs SET record = ? WHERE model = 'kept'", [record + found])
    if location.database_url:
        with monkeypatch.context() as patch, closing(Store(location, tmp_path)) as store:
            patch.setattr(upgrade, "FORMAT", "0001")
            upgrade.migrate(store.database)
            copy_as_it_is(folder, store)
    return location


def copy_as_it_is(folder, store):
    tables = sa.MetaData()
    source = sa.create_engine(f"sqlite:///{folder}/backprop.db", poolclass=sa.NullPool)
    tables.reflect(source)
    with source.connect() as reading, store.database.write() as writing:
        for table in tables.sorted_tables:
            writing.execute(sa.delete(table))
            for row in reading.execute(sa.select(table)).mappings():
                writing.execute(sa.insert(table), {name: row[name] for name in row if name != "seq"})
    for file in list((folder / "blobs").iterdir()):
        store.blobs.add(file.name, file)


def test_the_first_format_is_migrated_whole(old):
    with locked_store(old) as store:
        with store.database.read() as connection:
            assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        interrupted, finished = own(store).jobs.list(pb.ListJobsRequest()).jobs
        files = [file.stat().st_size for file in (FIRST / "blobs").glob("*.safetensors")]
        assert store.projects.get("default", "").stored_bytes == sum(files)
        added = add_job(store, dataset=finished.dataset)
        assert [ticket.name for ticket in (*store.schedule.running(), *store.schedule.queued(9))] == [
            interrupted.name,
            added.name,
        ]
        assert own(store).jobs.load_checkpoint(own(store).jobs.checkpoints(interrupted.name)[0].name)
        assert own(store).models.load(own(store).models.resolve("kept@prod"))

        version = own(store).models.get_version("kept")
        [listed] = own(store).models.list_versions(pb.ListVersionsRequest(model="kept")).versions
        assert list(version.findings) == list(own(store).jobs.get(finished.name).findings)
        assert [found.code for found in version.findings[-2:]] == ["unused_column", "target_leak"]
        assert [found.code for found in listed.findings] == ["target_leak"]
        assert finished.evaluation.metrics.accuracy == version.evaluation.metrics.accuracy > 0.5

        assert add_version(store, "kept", add_project(store, "risk")).name == "kept@1"
        assert add_version(store, "kept").name == "kept@2"
