"""Delimited text cut into fields, of which a record has few that differ."""

import numpy as np

from gridrought.kernels.compile import kernel

_SLOT_BITS, _NEWLINE = 18, ord("\n")
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def split_fields(
    text: np.ndarray,
    separator: int,
    spelled: np.ndarray,
    offsets: np.ndarray,
    which: np.ndarray,
    widths: np.ndarray,
) -> int:
    """Copy fields to `spelled`, between `offsets`, and return their number. The first is blank.

    `which` gets the copy that each field in turn equals, and `widths` the fields in each row. One
    that was seen before is seldom copied again. `text` has no NUL, and ends with a line break.
    """
    # For each slot, the key of the last field that fell in it, its length and its copy.
    keys, seen = np.zeros(1 << _SLOT_BITS, np.uint64), np.zeros((1 << _SLOT_BITS, 2), np.int32)
    offsets[:2], copies, key = 0, 1, np.uint64(0)
    start = field = row = first_of_row = 0
    for at, byte in enumerate(text):
        if byte != separator and byte != _NEWLINE:
            key = (key << np.uint64(8) if at - start < 8 else key * _MIXER) ^ np.uint64(byte)
            continue
        slot, length = key * _MIXER >> np.uint64(64 - _SLOT_BITS), at - start
        is_known = keys[slot] == key and seen[slot, 0] == length
        if is_known and length > 8:  # up to there, the key is the field itself
            for i in range(length):
                is_known &= spelled[offsets[seen[slot, 1]] + i] == text[start + i]
        if not is_known:
            for i in range(length):
                spelled[offsets[copies] + i] = text[start + i]
            offsets[copies + 1] = offsets[copies] + length
            keys[slot], seen[slot, 0], seen[slot, 1] = key, length, copies
            copies += 1
        which[field] = seen[slot, 1]
        start, field, key = at + 1, field + 1, np.uint64(0)
        if byte == _NEWLINE:
            widths[row], row, first_of_row = field - first_of_row, row + 1, field
    return copies
