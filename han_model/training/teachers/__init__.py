"""Models that give a student its soft targets."""

from collections.abc import Callable

import numpy as np

from han_model.text.batch import Batch

# From documents to logits, [documents, classes]. It is all that distillation asks of a teacher.
Teacher = Callable[[Batch], np.ndarray]
