"""What a prediction should hold."""

from dataclasses import dataclass

from han_model.errors import UsageError

ATTENTION_LEVELS = ("summary", "full", "none")


@dataclass(frozen=True)
class SummaryOptions:
    attention: str = "summary"
    top_sentences: int = 3
    top_words: int = 10
    min_confidence: float = 0.0

    def __post_init__(self) -> None:
        if self.attention not in ATTENTION_LEVELS:
            raise UsageError(f"attention must be one of {', '.join(ATTENTION_LEVELS)}")
        if not (1 <= self.top_sentences <= 100 and 1 <= self.top_words <= 100):
            raise UsageError("top_sentences and top_words must be from 1 to 100")
        if not 0 <= self.min_confidence <= 1:
            raise UsageError("min_confidence must be from 0 to 1, such as 0.9")
