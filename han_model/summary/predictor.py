"""Running the network on a batch, and keeping what a summary needs."""

from typing import Protocol

import torch
from torch import Tensor, nn

from han_model.checkpoint import Checkpoint
from han_model.network import Output
from han_model.runtime.threads import use_one_core
from han_model.summary.summariser import Inference
from han_model.text.batch import Batch


class Network(Protocol):
    head: nn.Linear

    def __call__(self, batch: Batch) -> Output: ...
    def encode_in_isolation(self, sentence_inputs: Tensor) -> Tensor: ...


class Predictor:
    def __init__(self, network: Network, checkpoint: Checkpoint) -> None:
        self._network, self._temperature = network, checkpoint.calibration.temperature

    def __call__(self, batch: Batch, with_reasons: bool = True) -> Inference:
        with use_one_core(), torch.inference_mode():
            output = self._network(batch)
            head = self._network.head.weight.T / self._temperature
            tensors = (
                output.logits / self._temperature,
                output.word_attention,
                output.sentence_attention,
                output.sentence_terms @ head,
                self._network.encode_in_isolation(output.sentence_inputs) @ head,
            )
            return Inference(*(tensor.cpu().numpy() for tensor in tensors))
