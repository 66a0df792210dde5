"""Run the converted models that read a text whole: the embedders, and the reader of pairs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from memoryhub.llm.builtin.model_files import TOKENIZER
from memoryhub.llm.builtin.sessions import open_session, threads

MOST_TOKENS = 256
BATCH = 4


class Encoder:
    """Shares each request out among the cores. Threads that shared one batch would crawl on a busy machine."""

    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MOST_TOKENS)
        self._session = open_session(folder, threads=1)
        self._pool = ThreadPoolExecutor(threads(), "encode")

    def encode(self, inputs: Sequence[Sequence[str]]) -> list[list[float]]:
        """The model's result for each input, which is one text or a pair."""
        tokens = [self._tokenizer.encode(texts[0], texts[1] if texts[1:] else None).ids for texts in inputs]
        size = min(BATCH, -(-len(tokens) // threads())) or 1
        # Texts of a length go together, since a batch is padded to its longest.
        order = sorted(range(len(tokens)), key=lambda at: len(tokens[at]))
        batches = [[tokens[at] for at in order[start : start + size]] for start in range(0, len(order), size)]
        results = [row.tolist() for rows in self._pool.map(self._encode_batch, batches) for row in rows]
        return [results[at] for at in np.argsort(order)]

    def _encode_batch(self, tokens: list[list[int]]) -> np.ndarray:
        lengths = np.array([*map(len, tokens)])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(tokens)
        return np.asarray(self._session.run(None, {"ids": ids, "mask": mask.astype(np.int32)})[0])
