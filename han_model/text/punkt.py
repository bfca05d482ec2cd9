"""Punkt's parameters: learnt by NLTK, and stored with a model."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import regex

from han_model.errors import Setting, UsageError

# Forms that are hardly ever a whole word, in English and its larger neighbours.
COMMON_ABBREVIATIONS = """
mr mrs ms messrs dr drs prof rev hon st jr sr capt col gen lt sgt cpl maj adm cmdr gov sen rep pres
inc ltd co corp bros dept univ assn ave blvd rd mt ft vs v etc e.g i.e cf al approx ca fig figs eq
vol vols pp ch jan feb aug sept sep oct nov dec a.m p.m u.s u.s.a u.k u.n d.c l.a n.y ph.d m.d p.s
z.b bzw usw ggf evtl inkl vgl nr str d.h u.a mio mrd mme mlle sra dra ud uds
""".split()  # noqa: SIM905
PARAGRAPH_END = regex.compile(r"<br ?/?>|\n\s*\n", regex.IGNORECASE)


@dataclass(frozen=True)
class Punkt:
    abbreviations: list[str] = field(default_factory=lambda: sorted(COMMON_ABBREVIATIONS))
    collocations: list[list[str]] = field(default_factory=list)
    sentence_starters: list[str] = field(default_factory=list)
    orthography: dict[str, int] = field(default_factory=dict)

    @classmethod
    def learn(cls, texts: Iterable[str], language: str | None = None) -> "Punkt":
        """Train on the texts, adding to the common abbreviations or an installed language."""
        from nltk.data import find  # takes a second, and labelling does not need it
        from nltk.tokenize import punkt

        from han_model.text.normal import normal_texts  # nor does opening a model need Numba

        start = punkt.PunktParameters()
        start.abbrev_types.update(COMMON_ABBREVIATIONS)
        if language:
            try:
                start = punkt.load_punkt_params(find(f"tokenizers/punkt_tab/{language}/"))
            except (LookupError, OSError, ValueError):
                raise UsageError(
                    f"Punkt's {language!r} is not installed: run `python -m nltk.downloader "
                    "punkt_tab`, or leave out ",
                    Setting("punkt_language"),
                ) from None
        trainer = punkt.PunktTrainer()
        given = set(start.abbrev_types)
        trainer.get_params().abbrev_types.update(given)
        trainer.get_params().ortho_context.update(start.ortho_context)
        sample = "\n\n".join(normal_texts(list(texts))).replace("\f", "\n\n")
        if regex.search(r"\w\.\s+\w", sample):  # NLTK divides by the count of sentence ends
            trainer.train(sample)
        learnt = trainer.get_params()
        return cls(
            sorted(given | _convincing(learnt.abbrev_types, sample)),
            sorted(map(list, learnt.collocations | start.collocations)),
            sorted(learnt.sent_starters | start.sent_starters),
            {word: flags for word, flags in sorted(learnt.ortho_context.items()) if flags},
        )


def _convincing(abbreviations: set[str], sample: str) -> set[str]:
    """Drop the ordinary words that Punkt takes for abbreviations on the evidence of one use."""
    uses = Counter(word.strip("()\"',;:") for word in sample.lower().split())
    return {
        word
        for word in abbreviations
        if regex.fullmatch(r"(\p{L}{1,2}\.)+\p{L}{1,2}", word)
        or (uses[word + "."] >= 5 and uses[word + "."] >= 10 * uses[word])
    }
