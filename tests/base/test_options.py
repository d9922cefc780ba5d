from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest

from teachtext.base.errors import InputError
from teachtext.base.options import derived, option, parse, pick


@dataclass(frozen=True)
class Options:
    count: int = option(1, "How many.", ge=1)
    rate: float = 0.5
    on: bool = True
    way: Literal["up", "down"] = "up"
    sizes: tuple[int, ...] = option((1, 2), "Sizes.", le=9)
    found: bool = derived(False)


def test_numpy_scalars_and_text_become_plain_values():
    given = {"count": np.int64(3), "rate": np.float32(2), "on": np.False_, "way": np.str_("down"), "sizes": "3, 4"}
    options = parse(Options, given)
    assert options == Options(3, 2.0, False, "down", (3, 4))
    assert [type(value) for value in vars(options).values()] == [int, float, bool, str, tuple, bool]


def test_none_is_the_default_and_stored_values_may_hold_more():
    assert pick(Options, {"count": None, "found": True, "other": 1}) == Options(found=True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"count": 0}, "--count is 0. Expected int >= 1"),
        ({"count": 1.5}, "--count is 1.5. Expected int"),
        ({"count": True}, "--count is True"),
        ({"rate": float("inf")}, "finite"),
        ({"rate": object()}, "Expected float"),
        ({"way": "left"}, "Use one of up, down"),
        ({"sizes": [1, 10]}, "<= 9"),
        ({"found": True}, "no option 'found'"),
    ],
)
def test_a_wrong_value_is_named_with_what_is_expected(values, message):
    with pytest.raises(InputError, match=message):
        parse(Options, values)
