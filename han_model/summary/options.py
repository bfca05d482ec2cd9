"""What a prediction should hold."""

from dataclasses import dataclass

from han_model.errors import Setting, UsageError

ATTENTION_LEVELS = ("summary", "full", "none")


@dataclass(frozen=True)
class SummaryOptions:
    attention: str = "summary"
    top_sentences: int = 3
    top_words: int = 10
    min_confidence: float = 0.0

    def __post_init__(self) -> None:
        if self.attention not in ATTENTION_LEVELS:
            raise UsageError(Setting("attention"), f" must be one of {', '.join(ATTENTION_LEVELS)}")
        for name in ("top_sentences", "top_words"):
            if not 1 <= getattr(self, name) <= 100:
                raise UsageError(Setting(name), " must be from 1 to 100")
        if not 0 <= self.min_confidence <= 1:
            raise UsageError(Setting("min_confidence"), " must be from 0 to 1, such as 0.9")
