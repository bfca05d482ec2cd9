"""A mean and a deviation, in a form that adds up across batches."""

import numpy as np


def moments(values: np.ndarray) -> np.ndarray:
    """The count, the sum and the sum of squares."""
    values = values.astype(np.float64)
    return np.array([len(values), values.sum(), np.square(values).sum()])


def describe(totals: np.ndarray) -> dict[str, float]:
    mean, square = (totals[1:] / max(totals[0], 1)).tolist()
    return {"mean": round(mean, 6), "deviation": round(max(square - mean**2, 0) ** 0.5, 6)}
