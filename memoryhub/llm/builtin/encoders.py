"""Run the converted models that read a text whole: the embedders, and the reader of pairs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from memoryhub.llm.builtin.conversion import HEAD
from memoryhub.llm.builtin.engine import threads
from memoryhub.llm.builtin.model_files import TOKENIZER

MOST_TOKENS = 256
BATCH = 16


class Encoder(ABC):
    """Shares each request out among the cores. Threads that shared one batch would crawl on a busy machine."""

    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MOST_TOKENS)
        self._model = ctranslate2.Encoder(str(folder), compute_type="int8", inter_threads=threads(), intra_threads=1)
        self._pool = ThreadPoolExecutor(threads(), "encode")

    def encode(self, inputs: Sequence[Sequence[str]]) -> list[list[float]]:
        """The model's result for each input, which is one text or a pair."""
        tokens = [self._tokenizer.encode(texts[0], texts[1] if texts[1:] else None).ids for texts in inputs]
        size = min(BATCH, -(-len(tokens) // threads())) or 1
        batches = [tokens[start : start + size] for start in range(0, len(tokens), size)]
        return [row.tolist() for rows in self._pool.map(self._encode_batch, batches) for row in rows]

    def _encode_batch(self, tokens: list[list[int]]) -> np.ndarray:
        return self._results(self._model.forward_batch(tokens), [*map(len, tokens)])

    @abstractmethod
    def _results(self, output: Any, lengths: list[int]) -> np.ndarray: ...


class MeanEmbedder(Encoder):
    def _results(self, output: Any, lengths: list[int]) -> np.ndarray:
        states = zip(np.array(output.last_hidden_state), lengths, strict=True)
        return np.array([rows[:length].mean(axis=0) for rows, length in states])


class FirstTokenEmbedder(Encoder):
    def _results(self, output: Any, lengths: list[int]) -> np.ndarray:
        return np.array(output.last_hidden_state)[:, 0]


class Reader(Encoder):
    """Gives two logits for a pair: that the second text answers the first, and that it replaces it."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._head = dict(np.load(folder / HEAD))

    def _results(self, output: Any, lengths: list[int]) -> np.ndarray:
        return np.asarray(np.array(output.pooler_output) @ self._head["weight"].T + self._head["bias"])
