"""A Hugging Face model reading text: in pieces where it is long, and each text only once."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from han_model.errors import Setting, UsageError
from han_model.training.progress import Report
from han_model.training.teachers.cache import Cache

# Attention's cost grows with the square of a piece, and some tokenizers state no limit at all.
_LONGEST_PIECE = 512
_MOST_PIECES = 8  # of a document, so that a few books cannot use up the budget
_LONGEST_TEXT = 200_000  # characters, since even finding a book's tokens takes seconds
_TEXTS_AT_ONCE = 256  # between writes to the cache, which is all that an interruption loses
_BATCH_TOKENS = {"cpu": 2048, "cuda": 32_768}  # what fits a core's cache, and what fills a GPU


class Transformer:
    """An encoder, which gives a text's vector, or a sequence classifier, which gives its logits."""

    def __init__(self, name: str, device: str) -> None:
        try:
            import huggingface_hub
            import sentence_transformers
            import transformers
        except ImportError as error:
            raise UsageError(
                Setting("teacher"), f" needs {error.name}: pip install '.[teacher]'"
            ) from None
        transformers.logging.disable_progress_bar()
        self.device = device
        safely: dict[str, Any] = {"trust_remote_code": False}
        try:
            self.config: Any = transformers.AutoConfig.from_pretrained(name, **safely)
            kinds = self.config.architectures or ()
            self.is_classifier = any(kind.endswith("ForSequenceClassification") for kind in kinds)
            if self.is_classifier:
                load = transformers.AutoModelForSequenceClassification.from_pretrained
                self._model: Any = load(name, dtype=torch.float32, **safely).to(device)
                self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, **safely)
                longest = self._tokenizer.model_max_length
            else:
                self._model = sentence_transformers.SentenceTransformer(
                    name, device=device, **safely
                )
                self._tokenizer, longest = self._model.tokenizer, self._model.max_seq_length
        except (OSError, ValueError, ImportError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise UsageError(
                f"cannot load {name} ({cause}): ",
                Setting("teacher"),
                " takes the name or folder of a Hugging Face model that needs no code of its own",
            ) from error
        positions = getattr(self.config, "max_position_embeddings", _LONGEST_PIECE)
        self._longest = min(longest, positions, _LONGEST_PIECE)
        self.fingerprint = self._fingerprint()
        folder = huggingface_hub.cached_assets_path("han-pipeline", "teachers", "outputs")
        self._cache = Cache(folder / f"{self.fingerprint}.sqlite")

    @property
    def most_tokens(self) -> int:
        """The most that it reads of one document."""
        return int(_MOST_PIECES * self._longest)

    def infer(self, texts: Sequence[str], what: str, report: Report) -> np.ndarray:
        """[texts, width]: for each text, the mean output of its pieces."""
        known = self._cache.get(texts)
        new = sorted(set(texts) - set(known), key=lambda text: (len(text), text))
        report(1, f"teacher: {len(new):,} {what} to read, and {len(known):,} in its cache")
        total, done = sum(map(len, new)), 0
        for start in range(0, len(new), _TEXTS_AT_ONCE):
            some = new[start : start + _TEXTS_AT_ONCE]
            report(done / max(total, 1), f"the teacher is reading {what}")
            self._cache.put(some, self._outputs(some))
            done += sum(map(len, some))
        known |= self._cache.get(new)
        return np.array([known[text] for text in texts], np.float32)

    def common_words(self, count: int) -> list[str]:
        """Whole words of its vocabulary. Tokenizers number their tokens commonest first."""
        tokenizer = self._tokenizer
        spelt = (tokenizer.decode([token]).strip() for token in range(len(tokenizer)))
        words = (word for word in spelt if len(word) > 1 and word.isalpha())
        whole = (word for word in words if len(tokenizer.tokenize(f" {word}")) == 1)
        return list(itertools.islice(whole, count))

    def _outputs(self, texts: list[str]) -> np.ndarray:
        clipped = [text[:_LONGEST_TEXT] for text in texts]
        lengths, pieces, owners = zip(*sorted(self._pieces(clipped), reverse=True), strict=True)
        outputs, start = [], 0
        # bfloat16 is three times as quick where the processor has it, and slower elsewhere.
        with torch.inference_mode(), torch.autocast(self.device, torch.bfloat16, self._has_bf16()):
            while start < len(pieces):
                end = start + max(1, _BATCH_TOKENS[self.device] // lengths[start])
                outputs.append(self._forward(list(pieces[start:end])).float().cpu().numpy())
                start = end
        totals = np.zeros((len(texts), outputs[0].shape[1]), np.float32)
        np.add.at(totals, list(owners), np.vstack(outputs))
        return totals / np.bincount(owners)[:, None]

    def _pieces(self, texts: list[str]) -> Iterator[tuple[int, str, int]]:
        """Each piece's tokens, its text, and its owner. A text's pieces are of one length."""
        special = self._tokenizer.num_special_tokens_to_add()
        found = self._tokenizer(
            texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        for owner, (text, spans) in enumerate(zip(texts, found["offset_mapping"], strict=True)):
            count = max(1, math.ceil(len(spans) / (self._longest - special)))
            cuts = [0, *(spans[len(spans) * n // count][0] for n in range(1, count)), len(text)]
            # A document of more pieces is sampled evenly.
            for n in np.linspace(0, count - 1, min(count, _MOST_PIECES)).round().astype(int):
                yield len(spans) // count + special + 1, text[cuts[n] : cuts[n + 1]], owner

    def _forward(self, pieces: list[str]) -> torch.Tensor:
        if not self.is_classifier:
            options = {"convert_to_tensor": True, "show_progress_bar": False}
            return self._model.encode(pieces, batch_size=len(pieces), **options)
        inputs = self._tokenizer(
            pieces, padding=True, truncation=True, max_length=self._longest, return_tensors="pt"
        )
        return self._model(**inputs.to(self.device)).logits

    def _has_bf16(self) -> bool:
        if self.device == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return bool(torch.cpu._is_avx512_bf16_supported())

    def _fingerprint(self) -> str:
        """Follows the weights and not the name, since a name or a folder can get new ones."""
        settings = repr(self._model), self._longest, self._tokenizer.get_vocab()
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        for tensor in self._model.state_dict().values():
            digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()[:16]
