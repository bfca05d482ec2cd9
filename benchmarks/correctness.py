"""The fast paths against their oracles on real text: NLTK, gold sentences, and float64 nn.GRU."""

import argparse
import itertools

import numpy as np
import pyarrow as pa
from nltk.tokenize.punkt import PunktSentenceTokenizer

from benchmarks.harness import read_rows, table
from han_model import Classifier
from han_model.network import Han
from han_model.text.punkt import PARAGRAPH_END
from tests.model.oracle import nltk_parameters, oracle_logits


def _our_ends(model: Classifier, texts: list[str]) -> set[tuple[int, int]]:
    found = model.predict(texts, attention="full")
    return {(n, sentence.end) for n, one in enumerate(found) for sentence in one.sentences}


def _nltk_ends(model: Classifier, texts: list[str]) -> set[tuple[int, int]]:
    tokenizer, ends = PunktSentenceTokenizer(nltk_parameters(model.checkpoint.punkt)), set()
    for number, text in enumerate(texts):
        cuts = [
            0,
            *itertools.chain(*(gap.span() for gap in PARAGRAPH_END.finditer(text))),
            len(text),
        ]
        for start, stop in zip(cuts[::2], cuts[1::2], strict=True):
            ends |= {(number, start + end) for _, end in tokenizer.span_tokenize(text[start:stop])}
    return ends


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reviews", help="JSON Lines with a text field")
    parser.add_argument("sentences", help="JSON Lines with text and gold sentence `spans`")
    parser.add_argument("--model", default="sentiment")
    parser.add_argument("--sample", type=int, default=2500)
    call = parser.parse_args()
    model, row = Classifier.load(call.model, "cpu"), table("", "")
    rows = read_rows(call.reviews)
    texts = [one["text"] for one in rows[:: max(1, len(rows) // call.sample)]]

    ours, theirs = _our_ends(model, texts), _nltk_ends(model, texts)
    row(
        f"sentence ends shared with NLTK, of {len(ours | theirs):,}",
        f"{len(ours & theirs) / len(ours | theirs):.2%}",
    )
    gold_rows = read_rows(call.sentences)
    gold = {(n, end) for n, one in enumerate(gold_rows) for _, end in one["spans"]}
    ours = _our_ends(model, [one["text"] for one in gold_rows])
    row("F1 on gold sentence ends", f"{2 * len(ours & gold) / (len(ours) + len(gold)):.3f}")

    texts = texts[::3]
    network = Han.from_checkpoint(model.checkpoint)
    logits = oracle_logits(network, model.segment(pa.array(texts)).batch)
    expected = (logits / model.checkpoint.calibration.temperature).softmax(1).amax(1).numpy()
    together = np.array([one.confidence for one in model.predict(texts)])
    alone = np.array([model.predict([text])[0].confidence for text in texts])
    row(
        f"largest error against float64 `nn.GRU`, {len(texts):,} texts",
        f"{np.abs(together - expected).max():.1e}",
    )
    row("largest change from a batch to alone", f"{np.abs(together - alone).max():.1e}")


if __name__ == "__main__":
    main()
