"""Made-up documents that join every batch, to teach what the corpus cannot."""

from collections.abc import Iterator

import numpy as np

from han_model.evaluation.targets import Targets
from han_model.text.batch import Batch, concatenate, spans
from han_model.text.segmenter import UNKNOWN_ID
from han_model.training.data.batches import Batches, TrainingBatch
from han_model.training.data.corpus import Corpus

_DOCUMENTS_PER_OFF_TOPIC, _DOCUMENTS_PER_WORD = 16, 2
_OFF_TOPIC_SENTENCES = 3  # more would only take time
# The commonest words, which make up this share of the text, are taken to say nothing of its topic.
_FRAME_SHARE = 0.5
_UNKNOWN_SHARE = (
    0.3  # of an off-topic document's new words, where there are lent words for the rest
)


class WithExtras:
    """Adds off-topic documents, whose target is doubt, and single words with a teacher's targets.

    An off-topic document is a real one that keeps only its commonest words. The others become words
    that the corpus lacks, so "how do I top up my card" may become "how do I comet oak my card".
    """

    def __init__(
        self,
        batches: Batches,
        corpus: Corpus,
        targets: Targets,
        word_targets: np.ndarray | None = None,
    ) -> None:
        self.recipe, self.steps = batches.recipe, batches.steps
        self._batches, self._word_targets = batches, word_targets
        self._doubt = 0 if targets.multi_label else 1 / len(targets.classes)
        uses = np.append(0, corpus.uses[1:])
        self._in_frame = uses.cumsum() <= _FRAME_SHARE * corpus.uses.sum()
        self._foreign = np.append(np.flatnonzero(corpus.lent & (uses == 0)), UNKNOWN_ID)

    def epoch(self, number: int) -> Iterator[TrainingBatch]:
        random = np.random.default_rng([self.recipe.seed, 4, number])
        for inputs, targets, temperature in self._batches.epoch(number):
            strays = self._off_topic(inputs, random)
            doubts = np.full((strays.documents, targets.shape[1]), self._doubt)
            parts, wanted = [inputs, strays], [targets, doubts]
            if self._word_targets is not None:
                count = inputs.documents // _DOCUMENTS_PER_WORD
                words = random.integers(len(self._word_targets), size=count, dtype=np.int32)
                parts.append(Batch(words, np.arange(count + 1), np.arange(count + 1)))
                wanted.append(self._word_targets[words])
            yield TrainingBatch(
                concatenate(parts), np.vstack(wanted, dtype=np.float32), temperature
            )

    def _off_topic(self, inputs: Batch, random: np.random.Generator) -> Batch:
        starts = inputs.document_offsets[: inputs.documents // _DOCUMENTS_PER_OFF_TOPIC + 1]
        lengths = np.minimum(np.diff(starts), _OFF_TOPIC_SENTENCES)
        batch = inputs.take_sentences(*spans(starts[:-1], lengths))
        replaced = ~self._in_frame[batch.ids]
        new = random.choice(self._foreign, replaced.sum())
        batch.ids[replaced] = np.where(random.random(len(new)) < _UNKNOWN_SHARE, UNKNOWN_ID, new)
        changed = np.logical_or.reduceat(replaced, batch.word_offsets()[:-1])
        return batch.take(np.flatnonzero(changed))
