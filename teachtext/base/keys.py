"""Many keys at once, as an array of 16 bytes each. They take a fifth of a dictionary's memory, and less time."""

from collections.abc import Iterable

import numpy as np

from teachtext.base.files import KEY_BYTES

BINARY_KEY = np.dtype(f"V{KEY_BYTES}")
NO_KEY = "5a" * (KEY_BYTES - 1) + "00"  # Nothing is known to have this hash.


def binary_keys(keys: Iterable[str]) -> np.ndarray:
    """Keys in hexadecimal as an array. One of another length, such as an unread video's "", matches no real one."""
    digits = "".join([key if len(key) == 2 * KEY_BYTES else NO_KEY for key in keys])
    return np.frombuffer(bytes.fromhex(digits), BINARY_KEY)


def hex_keys(keys: np.ndarray) -> list[str]:
    """The inverse of `binary_keys`."""
    return keys.tobytes().hex(" ", KEY_BYTES).split()


class KeyIndex:
    """The distinct keys of an array, sorted for binary search. Each has a slot, from 0 to `len(index)`.

    `firsts` has, for each slot, the position at which its key first stood in the array.
    """

    def __init__(self, keys: np.ndarray) -> None:
        lead, rest = _halves(keys)
        order = lead.argsort()
        lead = lead[order]
        # Sorting one integer is many times as fast as a stable sort of two, which only the ties need.
        tied = np.zeros(len(keys), bool)
        tied[1:] = lead[1:] == lead[:-1]
        tied[:-1] |= tied[1:]
        ties = order[tied]
        order[tied] = ties[np.lexsort((ties, rest[ties], lead[tied]))]
        rest = rest[order]
        repeated = np.flatnonzero((lead[1:] == lead[:-1]) & (rest[1:] == rest[:-1])) + 1
        if len(repeated):  # One array at a time, since each is copied.
            lead = np.delete(lead, repeated)
            rest = np.delete(rest, repeated)
            order = np.delete(order, repeated)
        self._lead, self._rest, self.firsts = lead, rest, order

    def __len__(self) -> int:
        return len(self.firsts)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The slot of each key, or -1."""
        lead, rest = _halves(keys)
        found = np.full(len(keys), -1)
        waiting, slots = np.arange(len(keys)), self._lead.searchsorted(lead)
        while len(waiting) and len(self):  # A further round is only for keys that share their lead.
            inside = slots < len(self)
            candidate = inside & (self._lead.take(slots, mode="clip") == lead[waiting])
            waiting, slots = waiting[candidate], slots[candidate]
            same = self._rest[slots] == rest[waiting]
            found[waiting[same]] = slots[same]
            waiting, slots = waiting[~same], slots[~same] + 1
        return found

    def keys(self, wanted: np.ndarray) -> list[str]:
        """In hexadecimal, those of the slots where `wanted` is true."""
        lead, rest = self._lead[wanted], self._rest[wanted]
        return hex_keys(np.column_stack([lead - rest, rest]))

    def has(self, keys: np.ndarray) -> np.ndarray:
        return self.find(keys) >= 0


def _halves(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two integers that tell keys apart. The first almost does so alone, since every byte goes into it."""
    first, second = keys.view("<u8").reshape(-1, 2).T
    return first + second, second
