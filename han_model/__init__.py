"""Text in, prediction out. This package never imports Beam."""

from typing import TYPE_CHECKING

from han_model.errors import UsageError
from han_model.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from han_model.classifier import Classifier
    from han_model.prediction import Prediction

__all__ = ["Classifier", "Prediction", "UsageError"]
__getattr__ = lazy_names(__name__, Classifier="classifier", Prediction="prediction")
