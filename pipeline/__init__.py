"""Label a corpus with Apache Beam."""

from typing import TYPE_CHECKING

from han_model.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from pipeline.job import label_corpus
    from pipeline.stages.classify import ClassifyDocuments
    from pipeline.stages.handler import HanModelHandler
    from pipeline.stages.read import ReadDocuments
    from pipeline.stages.write import WriteLabels

__all__ = ["ClassifyDocuments", "HanModelHandler", "ReadDocuments", "WriteLabels", "label_corpus"]
__getattr__ = lazy_names(
    __name__,
    ClassifyDocuments="stages.classify",
    HanModelHandler="stages.handler",
    ReadDocuments="stages.read",
    WriteLabels="stages.write",
    label_corpus="job",
)
