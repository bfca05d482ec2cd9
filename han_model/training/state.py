"""One network, its optimisers and its running average: a training step, and what must be saved."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
)

from han_model.frozen import FrozenHan
from han_model.network import NARROW, Han
from han_model.summary.scale import Scale
from han_model.text.batch import Batch
from han_model.training.data.batches import TrainingBatch
from han_model.training.recipe import Recipe
from han_model.training.row_adam import RowAdam

_WARM_UP_STEPS, _LARGEST_GRADIENT = 30, 2.0  # of the learning rates; of the gradient's norm
_NARROW_HASTE = 2  # a unit with half as many inputs moves half as far in a step
_AVERAGE_EVERY = 10  # steps: averaging reads the whole embedding, which a step does not
_ORDER_WEIGHT = 4.0  # of the loss on a score's expected value, beside that on its levels
_WORDS_AT_ONCE = 250_000  # bounds the memory of validating


class TrainState:
    def __init__(
        self, network: Han, recipe: Recipe, multi_label: bool, scale: Scale | None = None
    ) -> None:
        self.network, self.average = network.train(), copy.deepcopy(network)
        self._recipe, self._scale, self._steps = recipe, scale, 0
        self._loss: Any = binary_cross_entropy_with_logits if multi_label else cross_entropy
        levels = [*network.words.parameters(), *network.sentences.parameters()]
        self._dense = [*levels, *network.head.parameters()]
        groups = [{"params": levels}, {"params": list(network.head.parameters())}]
        self._optimisers = (
            torch.optim.AdamW(groups, fused=True),
            RowAdam(network.embedding.weight),
        )

    def step(self, batch: TrainingBatch) -> None:
        logits = self.network(batch.inputs).logits / batch.temperature
        targets = torch.from_numpy(batch.targets).to(logits.device)
        loss = self._loss(logits, targets, reduction="sum")
        if self._scale:  # cross-entropy alone counts a near miss as it does a far one
            positions = torch.from_numpy(self._scale.positions).to(logits)
            given, wanted = ((one @ positions).clamp(0, 1) for one in (logits.softmax(1), targets))
            loss = loss + _ORDER_WEIGHT * binary_cross_entropy(given, wanted, reduction="sum")
        (loss * batch.temperature / len(targets)).backward()
        torch.nn.utils.clip_grad_norm_(self._dense, _LARGEST_GRADIENT, foreach=True)
        self._steps += 1
        recipe, warm_up = self._recipe, min(1, self._steps / _WARM_UP_STEPS)
        groups = (group for optimiser in self._optimisers for group in optimiser.param_groups)
        haste = _NARROW_HASTE if self.network.shape.hidden <= NARROW else 1
        rates = haste * recipe.learning_rate, recipe.head_rate, recipe.embedding_rate
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = warm_up * rate
        for optimiser in self._optimisers:
            optimiser.step()
            optimiser.zero_grad()
        if self._steps % _AVERAGE_EVERY == 0:
            share = _AVERAGE_EVERY / max(recipe.averaging * self._steps, _AVERAGE_EVERY)
            for mean, now in zip(self.average.parameters(), self.network.parameters(), strict=True):
                mean.detach().lerp_(now.detach(), share)

    def tensors(self) -> dict[str, Tensor]:
        """Everything that `restore` needs, as named tensors."""
        state = {"steps": torch.tensor(self._steps)}
        for name, module in (("network", self.network), ("average", self.average)):
            state |= {f"{name}/{key}": value for key, value in module.state_dict().items()}
        for number, optimiser in enumerate(self._optimisers):
            for parameter, moments in optimiser.state_dict()["state"].items():
                for key, value in moments.items():
                    state[f"optimiser{number}/{parameter}.{key}"] = torch.as_tensor(value)
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        self._steps = int(state["steps"])
        self.network.load_state_dict(section(state, "network"))
        self.average.load_state_dict(section(state, "average"))
        for number, optimiser in enumerate(self._optimisers):
            moments: dict[int, dict[str, Any]] = {}
            for name, value in section(state, f"optimiser{number}").items():
                parameter, key = name.split(".")
                moments.setdefault(int(parameter), {})[key] = value
            optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})


def section(state: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    prefix = f"{name}/"
    return {key[len(prefix) :]: value for key, value in state.items() if key.startswith(prefix)}


def logits_of(network: Han, documents: Batch) -> np.ndarray:
    frozen = FrozenHan(network)
    parts = np.array_split(np.arange(documents.documents), 1 + len(documents.ids) // _WORDS_AT_ONCE)
    return np.vstack([frozen(documents.take(part)).logits.cpu().numpy() for part in parts])
