import mmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from backprop.errors import DataLoss, FailedPrecondition
from backpropd.store.blobs import tensors
from tests.store.records import WEIGHTS

ARRAYS = arrays.arrays(
    st.sampled_from(["f4", "f8", "i4", "i8", "u1", "u8", "?"]), arrays.array_shapes(min_dims=0, min_side=0)
)


@given(st.dictionaries(st.sampled_from("abc"), ARRAYS, min_size=1))
def test_tensors_come_back_as_written(tmp_path, written):
    tensors.write_tensors(tmp_path / "file", {name: array.T for name, array in written.items()}, "model")
    read = tensors.read_tensors(tmp_path / "file", "model")
    assert read.keys() == written.keys()
    for name, array in written.items():
        np.testing.assert_array_equal(read[name], array.T, strict=True)


def test_a_large_table_is_mapped(tmp_path):
    table = np.arange(5_000_000, dtype=np.float32).reshape(-1, 50)
    tensors.write_tensors(tmp_path / "file", {"numbers": table}, "dataset")
    read = tensors.read_tensors(tmp_path / "file", "dataset", mapped=True)["numbers"]
    assert isinstance(read.base, mmap.mmap)
    np.testing.assert_array_equal(read, table)


@given(st.data())
def test_damage_never_gives_other_numbers(tmp_path, data):
    tensors.write_tensors(tmp_path / "file", WEIGHTS, "model")
    damaged = bytearray((tmp_path / "file").read_bytes())
    place = data.draw(st.integers(0, len(damaged) - 1))
    if data.draw(st.booleans()):
        del damaged[place:]
    else:
        damaged[place] ^= 1 << data.draw(st.integers(0, 7))
    (tmp_path / "file").write_bytes(damaged)
    try:
        read = tensors.read_tensors(tmp_path / "file", "model")
    except (DataLoss, FailedPrecondition):
        return
    np.testing.assert_equal(read, WEIGHTS)


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(tensors, "FORMAT", 99)
        tensors.write_tensors(tmp_path / "file", WEIGHTS, "model")
    with pytest.raises(FailedPrecondition, match=r"format 99.*upgrade"):
        tensors.read_tensors(tmp_path / "file", "model")
