"""A column with offsets keeps its local clock, and later rows are put on that clock or get a finding."""

import io
import json
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from backprop import v1 as pb
from backprop.data.few_rows import fill_few_rows
from backprop.data.sources import MemoryTable
from backprop.errors import InvalidArgument
from backprop.wire import Cells, decode_rows, encode_tensor
from backpropd.tables import Conformer, read_cells
from backpropd.tables.stored import extend_clocks
from tests.tables.helpers import LIMITS, codes_of, conform, read, table_of

BERLIN = ZoneInfo("Europe/Berlin")
LONDON = ZoneInfo("Europe/London")
NEW_YORK = ZoneInfo("America/New_York")
TOKYO = ZoneInfo("Asia/Tokyo")
UNSETTLED = ["unsettled_time_zone"]
IN_UTC = Conformer(pb.Signature(inputs=[pb.Field(name="at", kind=pb.COLUMN_KIND_DATE)]))  # as 0.2.0 stored it


def moments(start, count, zone=BERLIN, hours=1):
    first = datetime.fromisoformat(start).replace(tzinfo=UTC)
    return [(first + timedelta(hours=hours * step)).astimezone(zone) for step in range(count)]


def moved(times, zone):
    return [time.astimezone(zone) for time in times]


def wall(times):
    return [time.replace(tzinfo=UTC).timestamp() for time in times]


def instants(times):
    return [time.timestamp() for time in times]


def csv(times, write=datetime.isoformat):
    return table_of(at=map(write, times), y=[1.5] * len(times))


def parquet(times):
    file = io.BytesIO()
    pq.write_table(pa.table({"at": times}), file)
    return file.getvalue()


def model_of(reading):
    return Conformer(pb.Signature(inputs=reading.frame.fields[:1]))


def upload(content, like=(), **options):
    if isinstance(content, str | bytes):
        return read(content, like=like, **options)
    messages = (decode_rows(part["rows"]) for part, _ in MemoryTable(content).parts())
    return read_cells(messages, pb.ReadOptions(**options), LIMITS, like)


def told(batch):
    return batch.inputs.values("at").tolist(), codes_of(batch)


def ask(conformer, content):
    if isinstance(content, str | bytes):
        return told(*conform(conformer, content))
    if not fill_few_rows(rows := pb.Rows(), content):
        rows = MemoryTable(content).whole()
    return told(conformer.cells(decode_rows(rows)))


ROUTES = {
    "iso": csv,
    "compact offset": lambda times: csv(times, lambda time: f"{time:%Y-%m-%d %H:%M:%S%z}"),
    "written out": lambda times: csv(times, lambda time: f"{time:%a %b %d %H:%M:%S %z %Y}"),
    "zone name": lambda times: csv(times, lambda time: f"{time:%Y-%m-%d %H:%M:%S %Z}"),
    "json": lambda times: json.dumps([{"at": time.isoformat()} for time in times]),
    "parquet": parquet,
    "records": lambda times: [{"at": time} for time in times],
    "list": lambda times: {"at": times},
    "texts": lambda times: {"at": [time.isoformat() for time in times]},
    "pandas": lambda times: pd.DataFrame({"at": times}),
    "pandas index": lambda times: {"at": pd.DatetimeIndex(times)},
    "pandas on arrow": lambda times: pa.table({"at": times}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda times: pl.from_arrow(pa.table({"at": times})),
    "arrow": lambda times: pa.table({"at": times}),
}
every_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
few_and_many = pytest.mark.parametrize("count", [30, 700])


@every_route
@few_and_many
@pytest.mark.parametrize("start", ["2024-03-30T12:00", "2024-10-26T12:00"])
def test_every_route_keeps_the_clock_across_a_change(route, count, start):
    times = moments(start, count)
    reading = upload(route(times))
    assert reading.frame.values("at").tolist() == wall(times)
    assert "local_time" in codes_of(reading)
    assert reading.frame.fields[0].utc_offsets == read(csv(times)).frame.fields[0].utc_offsets
    for zone in (BERLIN, UTC, NEW_YORK):
        assert ask(model_of(reading), route(moved(times, zone))) == (wall(times), [])


@every_route
@few_and_many
def test_a_model_in_utc_goes_on_converting(route, count):
    times = moments("2024-10-26T12:00", count)
    in_utc = upload(route(moved(times, UTC)))
    assert in_utc.frame.values("at").tolist() == instants(times)
    assert not in_utc.frame.fields[0].utc_offsets
    assert "local_time" not in codes_of(in_utc)
    assert ask(IN_UTC, route(times)) == (instants(times), [])
    like = upload(route(times), like=in_utc.frame.fields)
    assert like.frame.values("at").tolist() == instants(times)
    assert not like.frame.fields[0].utc_offsets


@every_route
@few_and_many
def test_every_route_reports_a_time_that_training_does_not_settle(route, count):
    winter = read(csv(moments("2024-01-01", 100)))
    summer = moments("2024-07-01", count)
    assert ask(model_of(winter), route(summer)) == (wall(summer), UNSETTLED)
    assert ask(model_of(winter), route(moved(summer, UTC)))[1] == UNSETTLED
    assert UNSETTLED[0] in codes_of(upload(route(moved(summer, UTC)), like=winter.frame.fields))


@few_and_many
def test_numbers_count_in_utc_and_times_without_a_zone_are_local(count):
    times = moments("2024-03-30T12:00", count)
    model = model_of(read(csv(times)))
    bare = [time.replace(tzinfo=None) for time in times]
    seconds = np.array(instants(times))
    for cells in (bare, list(map(str, bare)), seconds, 1000 * seconds, [*times[:9], *bare[9:]]):
        assert ask(model, {"at": cells}) == (wall(times), [])


@pytest.mark.parametrize(
    ("zone", "days", "cell", "local", "codes"),
    [
        (BERLIN, 800, "2025-07-01T10:00Z", "2025-07-01T12:00", []),
        (BERLIN, 800, "2031-01-01T10:00Z", "2031-01-01T11:00", []),
        (BERLIN, 800, "2025-03-30T10:00Z", "2025-03-30T11:00", UNSETTLED),  # summer time may have begun
        (BERLIN, 800, "2025-03-30T12:00+02:00", "2025-03-30T12:00", []),
        (
            BERLIN,
            800,
            "2025-07-01T11:00+01:00",
            "2025-07-01T12:00",
            UNSETTLED,
        ),  # or it may have been abolished
        (BERLIN, 800, "2025-07-01 12:00 IST", "2025-07-01T12:00", UNSETTLED),
        (BERLIN, 200, "2023-08-01T06:00-04:00", "2023-08-01T12:00", UNSETTLED),
        (LONDON, 800, "2025-07-01T10:00Z", "2025-07-01T11:00", []),
        (LONDON, 200, "2023-08-01T10:00Z", "2023-08-01T10:00", UNSETTLED),
        (TOKYO, 800, "2025-03-30T01:00Z", "2025-03-30T10:00", []),
    ],
)
def test_later_times_follow_the_last_year_of_training(zone, days, cell, local, codes):
    model = model_of(read(csv(moments("2023-01-01", days, zone, hours=24))))
    assert ask(model, [{"at": cell}]) == (wall([datetime.fromisoformat(local)]), codes)


def test_the_finding_shows_how_a_time_was_read():
    model = model_of(read(csv(moments("2024-01-01", 100))))
    (found,) = model.cells(Cells(records=[{"at": "2024-07-01T10:00Z"}])).findings
    assert found.columns == ["at"]
    assert "local time at UTC+01:00" in found.message
    assert "2024-07-01T10:00:00+00:00 was read as 2024-07-01T11:00:00" in found.message


def test_a_pause_in_training_settles_nothing():
    model = model_of(read(csv(moments("2023-01-01", 50) + moments("2024-01-01", 50))))
    summer = moments("2023-07-01", 3)
    assert ask(model, csv(summer)) == (wall(summer), UNSETTLED)


def test_a_table_of_several_places_keeps_the_clock_of_each():
    times = moments("2024-01-01", 50) + moments("2024-01-01", 50, LONDON)
    times += moments("2024-01-01", 50, NEW_YORK)
    reading = upload({"at": times})
    assert reading.frame.values("at").tolist() == wall(times)
    model = model_of(reading)
    assert ask(model, csv(times[-9:])) == (wall(times[-9:]), [])
    assert ask(model, csv(moved(times, UTC)))[1] == UNSETTLED
    assert told(model.frame(read(csv(times[40:])).frame, labelled=False)) == (wall(times[40:]), [])
    with pytest.raises(InvalidArgument, match="several zones"):
        IN_UTC.frame(reading.frame, labelled=False)


@pytest.mark.parametrize("seed", range(25))
def test_no_instant_is_shifted_in_silence(seed):
    random = np.random.default_rng(seed)
    names = ["Europe/London", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata", "Pacific/Auckland"]
    home = ZoneInfo(names[seed % len(names)])

    def drawn(days, zone):
        seconds = 1.7e9 + random.integers(0, days * 86_400, random.choice([40, 900]))
        return [datetime.fromtimestamp(second, zone) for second in seconds]

    trained = drawn(random.integers(200, 900), home)
    reading = read(csv(trained))
    assert reading.frame.values("at").tolist() == wall(trained)
    model = model_of(reading)
    assert ask(model, csv(moved(trained, UTC))) == (wall(trained), [])
    for zone in (home, UTC, TOKYO, timezone(timedelta(hours=-9.5))):
        times = drawn(1500, zone)
        alone = [ask(model, [{"at": time}]) for time in times]
        assert ask(model, csv(times)) == ([value for (value,), _ in alone], max(codes for _, codes in alone))
        for (values, codes), right in zip(alone, wall(moved(times, home)), strict=True):
            assert values == [right] or codes == UNSETTLED


def test_blocks_of_a_large_file_give_one_clock():
    times = moments("2023-11-01", 45_000, LONDON, hours=0.125)  # the first block is all in winter
    for content in (csv(times), csv(times[::-1], lambda time: f"{time:%d %b %Y %H:%M:%S %Z}")):
        reading = read(content)
        assert sorted(reading.frame.values("at").tolist()) == wall(times)
        assert [span.offset for span in reading.frame.fields[0].utc_offsets] == [0, 3600]


@pytest.mark.parametrize("route", [parquet, ROUTES["pandas"], ROUTES["list"], ROUTES["texts"]])
def test_gaps_and_declared_values_stay_missing(route):
    times = moments("2024-03-30", 700)
    content = {"at": [*map(str, times), None]} if route is ROUTES["texts"] else route([*times, None])
    np.testing.assert_array_equal(upload(content).frame.values("at"), [*wall(times), np.nan])
    first = str(times[0]) if route is ROUTES["texts"] else "2024-03-30 00:00:00"
    values = upload(content, missing=[first]).frame.values("at")
    np.testing.assert_array_equal(values, [np.nan, *wall(times[1:]), np.nan])


def test_a_zoned_category_keeps_its_name():
    field = pb.Field(name="at", kind=pb.COLUMN_KIND_CATEGORY, levels=["x", "2024-03-30 00:00:00"])
    model = Conformer(pb.Signature(inputs=[field]))
    assert ask(model, pd.DataFrame({"at": moments("2024-03-30", 1)})) == ([1], [])


def test_a_stored_dataset_is_put_on_the_clock_of_the_model():
    times = moments("2024-03-30", 100)
    stored = read(csv(times)).frame
    assert told(IN_UTC.frame(stored, labelled=False)) == (instants(times), [])
    model = model_of(read(csv(moments("2024-01-01", 200, NEW_YORK, hours=24))))
    assert told(model.frame(stored, labelled=False)) == (wall(moved(times, NEW_YORK)), [])
    winter = model_of(read(csv(moments("2024-01-01", 100))))
    assert told(winter.frame(stored, labelled=False)) == (wall(times), UNSETTLED)


def test_a_stored_dataset_that_lost_its_instants_is_refused():
    autumn = moments("2024-10-26", 100)
    local = read(csv(autumn))
    in_utc = read(csv(moved(autumn, UTC)))
    for model, frame, cause in (
        (IN_UTC, local.frame, "row 25, .*2024-10-27T02:00:00.* offset was not stored"),
        (model_of(local), in_utc.frame, "read in UTC or no zone, and in training in local time"),
    ):
        with pytest.raises(InvalidArgument, match=cause) as refusal:
            model.frame(frame, labelled=False)
        assert [remedy.option for remedy in refusal.value.remedies] == ["read_like"]
    again = read(csv(moved(autumn, UTC)), like=local.frame.fields)
    for frame in (again.frame, read(csv(autumn[5:])).frame):
        assert told(model_of(local).frame(frame, labelled=False))[0][-95:] == wall(autumn[5:])


def test_a_warm_start_learns_the_offsets_of_its_table():
    winter = read(csv(moments("2024-01-01", 60, hours=24))).frame.fields[:1]
    spring = moments("2024-03-01", 60, hours=24)
    signature = pb.Signature(inputs=winter)
    for times, codes in ((moved(spring, TOKYO), UNSETTLED), (spring, [])):
        stored = read(csv(times)).frame
        extend_clocks(signature, stored, Conformer(signature).frame(stored, labelled=False).inputs)
        assert ask(Conformer(signature), csv(moved(spring, UTC)))[1] == codes


@pytest.mark.parametrize(
    ("values", "offsets", "cause"),
    [
        (np.zeros(2), np.zeros(2, np.int32), "must have a timestamp"),
        (np.zeros(2, "M8[us]"), np.zeros(3, np.int32), "offset for each row"),
        (np.zeros(2, "M8[us]"), np.full(2, 3_600_000, np.int32), "give seconds"),
    ],
)
def test_bad_offsets_on_the_wire_are_refused(values, offsets, cause):
    series = pb.Series(name="at", values=encode_tensor(values), utc_offsets=encode_tensor(offsets))
    with pytest.raises(InvalidArgument, match=cause):
        decode_rows(pb.Rows(columns=[series]))
