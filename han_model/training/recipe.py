"""The choices that training makes. None of them is for a particular corpus."""

from dataclasses import dataclass

from han_model.errors import Setting, UsageError

CELLS = ("gru", "lstm")
POOLINGS = ("attention", "featurewise", "mean", "max")
# Each fills whole vectors on every processor. Wider than these has cost much and given nothing.
WIDTHS = (16, 32, 48)
TASKS = ("classify", "score")


@dataclass(frozen=True)
class Recipe:
    cell: str = "gru"
    pooling: str = "attention"
    hidden: int | None = None  # by default, the narrowest of WIDTHS that a wider does not beat
    embedding: int = 192
    max_words: int = 100_000
    max_rounds: int = 24  # epochs
    seed: int = 0
    embeddings: str | None = None  # a word2vec or GloVe file
    punkt_language: str | None = None
    teacher: str | None = None  # a Hugging Face model's name or folder
    task: str | None = None  # by default, fractions are scores and other labels are classes

    word2vec_words: int = 30_000_000  # read in all, unless unlabelled text asks for more
    learning_rate: float = 3e-3
    embedding_rate: float = 1e-4  # any faster, and rare words memorise their documents' labels
    student_embedding_rate: float = 2e-3
    head_rate: float = 1.5e-2  # states lie within 1, so confident logits need large weights
    dropout: float = 0.35
    sentence_removal: float = 0.25
    word_removal: float = 0.15
    word_masking: float = 0.05  # these become the unknown word, which is how it is learnt
    topic_share: float = 1 / 3  # of the embedding; word2vec makes the rest
    distillation: bool = True  # whether to try it, from the linear blend, on a small corpus
    averaging: float = 0.25  # the share of the steps so far that the weights are averaged over
    patience: int = 6  # epochs without a lower validation loss before stopping

    def __post_init__(self) -> None:
        for name, choices in (("cell", CELLS), ("pooling", POOLINGS)):
            if getattr(self, name) not in choices:
                raise UsageError(Setting(name), f" must be one of {', '.join(choices)}")
        if self.task not in (None, *TASKS):
            raise UsageError(Setting("task"), f" must be one of {', '.join(TASKS)}")
        for name in ("hidden", "embedding", "max_words", "max_rounds"):
            if (size := getattr(self, name)) is not None and size < 1:
                raise UsageError(Setting(name), " must be 1 or more")
        if self.seed < 0:
            raise UsageError(Setting("seed"), " must be 0 or more")
