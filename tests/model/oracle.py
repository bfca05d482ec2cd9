"""Plain versions of the compiled code: words by a regular expression, and the paper's network on
torch.nn's own recurrent layers in float64, one sequence at a time."""

import numpy as np
import regex
import torch
from torch import nn

from han_model.text.batch import Batch, offsets_of

UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\p{L}]"
LETTER = rf"[[\p{{L}}\p{{Nl}}\p{{No}}]--{UNSPACED}]"
JOINER = rf"(?<={LETTER})['‘](?={LETTER})|(?<=\d)[.,:/](?=\d)"
WORD = regex.compile(
    rf"[{LETTER}\d](?:[{LETTER}\d\p{{M}}]|{JOINER})*|{UNSPACED}\p{{M}}*"
    r"|([^\s\p{Cc}])(?:\p{M}|\1)*",
    regex.VERSION1,
)


def oracle_words(normal_text):
    return [match[0] for match in WORD.finditer(normal_text)]


def recurrent_layer(level):
    hidden = level.recurrent.shape[1]
    kind = nn.GRU if level.cell == "gru" else nn.LSTM
    layer = kind(level.input.in_features, hidden, bidirectional=True).double()
    for direction, suffix in enumerate(["l0", "l0_reverse"]):
        recurrent_bias = torch.zeros(level.recurrent.shape[2], hidden)
        if level.cell == "gru":
            recurrent_bias[2] = level.candidate_bias[direction]
        for name, value in {
            "weight_ih": level.input.weight.chunk(2)[direction],
            "bias_ih": level.input.bias.chunk(2)[direction],
            "weight_hh": level.recurrent[direction].flatten(1).T,
            "bias_hh": recurrent_bias.flatten(),
        }.items():
            getattr(layer, f"{name}_{suffix}").copy_(value)
    return layer


def pool(level, states):
    if level.pooling == "mean":
        return states.mean(0)
    if level.pooling == "max":
        return states.amax(0)
    u = torch.tanh(states @ level.attention.double() + level.attention_bias.double())
    return ((u @ level.context.double()).softmax(0) * states).sum(0)


@torch.no_grad()
def oracle_logits(network, batch):
    word_layer, sentence_layer = recurrent_layer(network.words), recurrent_layer(network.sentences)
    embedded = network.embedding.weight[batch.ids].double()
    sentences = embedded.split(np.diff(batch.sentence_offsets).tolist())
    vectors = torch.stack([pool(network.words, word_layer(words)[0]) for words in sentences])
    documents = vectors.split(np.diff(batch.document_offsets).tolist())
    pooled = torch.stack([pool(network.sentences, sentence_layer(one)[0]) for one in documents])
    return pooled @ network.head.weight.double().T + network.head.bias.double()


def nltk_parameters(punkt):
    """Our Punkt parameters, for NLTK's own tokenizer."""
    from nltk.tokenize.punkt import PunktParameters

    parameters = PunktParameters()
    parameters.abbrev_types.update(punkt.abbreviations)
    parameters.collocations.update(map(tuple, punkt.collocations))
    parameters.sent_starters.update(punkt.sentence_starters)
    parameters.ortho_context.update(punkt.orthography)
    return parameters


def batch_of(shapes, words, seed=0):
    """Random ids, given each document's sentence lengths."""
    lengths = np.array([length for document in shapes for length in document], int)
    ids = np.random.default_rng(seed).integers(0, words, lengths.sum(), np.int32)
    return Batch(ids, offsets_of(lengths), offsets_of(np.array([len(s) for s in shapes], int)))
