"""What a run has been asked to do."""

from dataclasses import dataclass, field

from pipeline.formats import ReadOptions
from pipeline.planning.ledger import LIMIT, Labelling, Output, State


@dataclass(frozen=True)
class Settings:
    run_id: str
    options: ReadOptions = field(default_factory=ReadOptions)
    labelling: Labelling = field(default_factory=dict)
    workers: int = 1
    relabel_all: bool = False
    overwrite: bool = False
    prune: bool = False
    one_machine: bool = True

    @property
    def limit(self) -> int | None:
        """The records that a trial reads."""
        return self.labelling.get(LIMIT)

    def redoes(self, output: Output) -> bool:
        """Whether these rows must be made again, even from a file that has not changed."""
        differs = output.labelling != self.labelling
        if output.state is State.WAITING:  # a killed run's, which no reader has seen
            return differs
        return self.overwrite or (self.relabel_all and differs)
