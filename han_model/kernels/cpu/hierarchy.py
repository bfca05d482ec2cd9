"""Both levels of a frozen network in one compiled call.

A few documents go through at a time, so their sentences' vectors stay in the cache, a batch needs
little memory however wide the network, and no step between the levels takes the GIL.
"""

import functools
from typing import NamedTuple

import numpy as np
from torch import Tensor

from han_model.kernels.cpu.encoder import CpuEncoder
from han_model.kernels.cpu.fixed_point import FROZEN_STATES, freeze
from han_model.kernels.cpu.forward import Packed, Work, forward, longest_first, new_group
from han_model.kernels.cpu.tiles import LANES, ROWS, load, per_feature, product, store
from han_model.kernels.operation import Reading
from han_model.runtime.compiling import compiled, inlined
from han_model.text import room
from han_model.text.batch import Batch

_SENTENCES = 1024  # enough to fill groups of like lengths
_GATES = 3


class _Network(NamedTuple):
    table: np.ndarray  # [vocabulary, 6H]: each word's input terms
    words: Packed
    projection: np.ndarray  # from a sentence's vector to its input terms
    projection_scale: np.float32
    projection_bias: np.ndarray
    sentences: Packed
    to_evidence: np.ndarray  # [evidence, 2H]


class CpuHierarchy:
    def __init__(
        self,
        table: Tensor,
        words: CpuEncoder,
        projection: tuple[Tensor, Tensor],
        sentences: CpuEncoder,
        to_evidence: Tensor,
    ) -> None:
        """`projection` has a row for each feature of a sentence's vector, laid out; and a bias."""
        matrix, scale = freeze(words.widen(projection[0].T).T.contiguous().numpy())
        between = matrix, np.float32(scale), projection[1].numpy()
        last = sentences.widen(to_evidence.T).contiguous().numpy()
        self._network = _Network(table.numpy(), words.packed, *between, sentences.packed, last)

    def __call__(self, batch: Batch, in_isolation: bool) -> Reading:
        sentences, width = batch.document_offsets[-1], len(self._network.to_evidence)
        # Attention has a spare last place, where idle rows of a tile write.
        attention = (room.pooled(count + 1, np.float32) for count in (len(batch.ids), sentences))
        terms = room.pooled(sentences * width, np.float32).reshape(-1, width)
        isolated = room.pooled(terms.size, np.float32).reshape(-1, width) if in_isolation else terms
        found = Reading(next(attention), next(attention), terms, isolated)
        _read(batch, self._network, in_isolation, found)
        return Reading(found.word_attention[:-1], found.sentence_attention[:-1], terms, isolated)


@compiled
def _read(batch: Batch, network: _Network, in_isolation: bool, found: Reading) -> None:
    ids, sentence_offsets, document_offsets = batch
    no_terms, first = np.empty((0, 0), np.float32), 0
    while first < len(document_offsets) - 1:
        low, end = document_offsets[first], first + 1
        while end < len(document_offsets) - 1 and document_offsets[end + 1] <= low + _SENTENCES:
            end += 1
        high = document_offsets[end]
        count, start, stop = high - low, sentence_offsets[low], sentence_offsets[high]

        # One more sentence, which is empty, gives the input terms of a blank.
        offsets = np.empty(count + 2, np.int64)
        for n in range(count + 2):
            offsets[n] = sentence_offsets[min(low + n, high)] - start
        work = Work(network.table, ids[start:stop], offsets, network.words)
        inputs = _project(_encode(work, found.word_attention[start:], no_terms), network)

        rows, offsets = np.empty(count, np.int32), np.empty(end - first + 1, np.int64)
        for n in range(count):
            rows[n] = n
        for n in range(len(offsets)):
            offsets[n] = document_offsets[first + n] - low
        terms = _aligned(count + 1, network.to_evidence.shape[1])
        work = Work(inputs, rows, offsets, network.sentences)
        _encode(work, found.sentence_attention[low:], terms)
        for n in range(count):
            _weigh(terms, n, network.to_evidence, found.terms, low + n)
        if in_isolation:
            _isolate(inputs, offsets, network, found.terms[low:], found.isolated[low:])
        first = end


@compiled
def _isolate(
    inputs: np.ndarray,
    documents: np.ndarray,
    network: _Network,
    terms: np.ndarray,
    isolated: np.ndarray,
) -> None:
    """As in `FrozenHan`: between two blanks, unless the sentence is its document's only one."""
    blank, count = documents[-1], 0
    rows, offsets = np.empty(3 * blank, np.int32), np.zeros(blank + 1, np.int64)
    for document in range(len(documents) - 1):
        for sentence in range(documents[document], documents[document + 1]):
            if documents[document + 1] - documents[document] == 1:
                for column in range(terms.shape[1]):
                    isolated[sentence, column] = terms[sentence, column]
            else:
                rows[3 * count], rows[3 * count + 1], rows[3 * count + 2] = blank, sentence, blank
                count += 1
                offsets[count] = 3 * count
    work = Work(inputs, rows[: 3 * count], offsets[: count + 1], network.sentences)
    pooled = _encode(work, np.empty(3 * count + 1, np.float32), np.empty((0, 0), np.float32))
    for n in range(count):
        _weigh(pooled, n, network.to_evidence, isolated, np.int64(rows[3 * n + 1]))


@compiled
def _encode(work: Work, attention: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The pooled states, and spare rows up to a whole tile."""
    order, steps = longest_first(work.offsets)
    width = len(work.weights.candidate_bias)
    pooled = _aligned((len(order) // ROWS + 1) * ROWS, width)
    forward(new_group(steps, width // 2, FROZEN_STATES), order, work, (pooled, attention, terms))
    return pooled


@compiled
def _project(pooled: np.ndarray, network: _Network) -> np.ndarray:
    """Pooled states lie within 1, as states do, so they suit the same quick products."""
    matrix, scale, bias = network.projection, network.projection_scale, network.projection_bias
    inputs, held = _aligned(len(pooled), len(bias)), np.empty_like(pooled[:ROWS], FROZEN_STATES)
    for first in range(0, len(pooled), ROWS):
        for column in range(0, pooled.shape[1], LANES):
            store(held, 0, column, load(pooled, first, column))
        for start in range(0, len(bias), _GATES * LANES):
            tiles = product(held, 0, 0, matrix, start, LANES, _GATES)
            for tile in range(_GATES):
                column = start + tile * LANES
                store(inputs, first, column, per_feature(bias, column) + scale * tiles[tile])
    return inputs


@functools.partial(inlined, fastmath={"reassoc", "contract"})  # so that the sum is vectorised
def _weigh(vectors: np.ndarray, row: int, axes: np.ndarray, evidence: np.ndarray, at: int) -> None:
    for axis in range(len(axes)):
        total = np.float32(0)
        for column in range(axes.shape[1]):
            total += vectors[row, column] * axes[axis, column]
        evidence[at, axis] = total


@compiled
def _aligned(rows: int, width: int) -> np.ndarray:
    """Like `np.empty`, but no row of a tile straddles two lines of the cache."""
    flat = np.empty(rows * width + LANES, np.float32)
    first = -np.int64(flat.ctypes.data) % (4 * LANES) // 4
    return flat[first : first + rows * width].reshape(rows, width)
