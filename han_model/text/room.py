"""Arrays for the compiled code to fill, whose sizes are not known until it has."""

import numpy as np
import pyarrow as pa

FULL = -1  # what a function returns, in place of a count, when it needs larger arrays


def pooled(length: int, dtype: type) -> np.ndarray:
    """Like `np.empty`, from Arrow's pool, which aligns its memory and keeps it for the next batch.

    malloc gives large blocks back to the system, and fresh pages cost as much as scanning does.
    """
    return np.frombuffer(pa.allocate_buffer(length * np.dtype(dtype).itemsize), dtype)
