import os
import pickle
from collections import OrderedDict, defaultdict

import numpy as np
import pytest

from teachtext.base.errors import InputError
from teachtext.datasets.pickles import read_pickle


class Call:
    """Pickles as a call."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def round_trip(tmp_path, value, protocol=4):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(value, protocol))
    return read_pickle(tmp_path / "a.pkl")


@pytest.mark.parametrize("protocol", range(6))
def test_containers_and_arrays_come_back_in_every_protocol(tmp_path, protocol):
    matrix = np.arange(600).reshape(20, 30)
    value = {
        "arrays": [matrix.astype(">f4"), np.asfortranarray(matrix, "f2"), matrix[:, ::2], np.empty((0, 3))],
        "objects": np.array([matrix[0], matrix[1, :2]], object),
        "scalars": (np.float32(1.5), np.int64(3), np.str_("é"), np.nan),
        "mappings": [OrderedDict(a=1), defaultdict(list, b=[2])],
    }
    found = round_trip(tmp_path, value, protocol)
    np.testing.assert_equal(list(found.pop("objects")), list(value.pop("objects")))
    np.testing.assert_equal(found, value)


def test_keys_become_text(tmp_path):
    assert round_trip(tmp_path, {b"a": 1, 7: 2}) == {"a": 1, "7": 2}


@pytest.mark.parametrize("wrap", [lambda call: call, lambda call: np.array([call], object)])
def test_a_call_is_refused_and_not_made(tmp_path, wrap):
    with pytest.raises(InputError, match="mkdir, which is not allowed"):
        round_trip(tmp_path, {"v": wrap(Call(os.mkdir, (str(tmp_path / "ran"),)))})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "state", [None, (1, (1,), np.dtype("O"), False, bytes(8)), (1, (9,), np.dtype("O"), False, [])]
)
def test_an_array_of_objects_cannot_be_made_from_bytes(tmp_path, state):
    call = Call(*np.empty(0).__reduce__()[:2], state) if state else Call(np.ndarray, ((1,), np.dtype("O"), bytes(8)))
    with pytest.raises(InputError, match="cannot be read"):
        round_trip(tmp_path, {"v": call})


def test_a_pickle_of_something_else_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds a list"):
        round_trip(tmp_path, [1])
