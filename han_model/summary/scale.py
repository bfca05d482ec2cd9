"""A score model's classes are levels on a scale, and their names are their values."""

from collections.abc import Sequence

import numpy as np


class Scale:
    def __init__(self, labels: Sequence[str]) -> None:
        self.levels = np.array([float(label) for label in labels])
        self.positions = (self.levels - self.levels[0]) / np.ptp(self.levels)  # from 0 to 1

    def score(self, probabilities: np.ndarray) -> np.ndarray:
        """The expected value, for each row."""
        return np.asarray(probabilities @ self.levels)

    def slope(self, logits: np.ndarray) -> np.ndarray:
        """The log-odds of the top of the scale over its bottom, by a line through each row."""
        centred = self.positions - self.positions.mean()
        return np.asarray(logits @ (centred / (centred @ centred)), np.float32)

    def shares(self, values: np.ndarray) -> np.ndarray:
        """[values, levels]: each value is split between the two levels around it."""
        peaks = np.eye(len(self.levels))
        return np.stack([np.interp(values, self.levels, peak) for peak in peaks], 1)
