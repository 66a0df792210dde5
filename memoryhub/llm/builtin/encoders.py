"""The three models that memory uses. They read many languages, and are loaded once for all processes."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from memoryhub.llm.builtin import EMBEDDER_NAME, graphs
from memoryhub.llm.builtin.model_files import TOKENIZER, WEIGHTS, Model

MODELS = {
    "embedder": Model(
        f"sentence-transformers/{EMBEDDER_NAME}",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        {
            WEIGHTS: "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
            TOKENIZER: "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
        },
        graphs.embedder,
    ),
    "reranker": Model(
        "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
        "1427fd652930e4ba29e8149678df786c240d8825",
        {
            WEIGHTS: "5daeca2481a76b5976a2bdc32f0a78532b6716da4f8cd3ff59460ef8d2f359b4",
            TOKENIZER: "62c24cdc13d4c9952d63718d6c9fa4c287974249e16b7ade6d5a85e7bbb75626",
        },
        graphs.reranker,
    ),
    "inference model": Model(
        "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7",
        "b5113eb38ab63efdd7f280f8c144ea8b13f978ce",
        {
            WEIGHTS: "7c8e29f1115986d032e92b0fbaa0bdef1062a46f658b08705f237c05014a8541",
            TOKENIZER: "e23095eb61ba944c7be3a5d3e8ec19e37ce7ced0daa03550bde03e83c21b3f8a",
        },
        graphs.inference,
    ),
}


class Encoder:
    """A converted model. It reads texts side by side, each on one core."""

    def __init__(self, folder: Path) -> None:
        # ONNX Runtime reports to its maker unless it finds this when it is imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime  # type: ignore[import-untyped]

        options = onnxruntime.SessionOptions()
        # Idle threads of its own would spin on the database's cores.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(folder / graphs.FILE, options)
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(graphs.MOST_TOKENS)
        self._threads = ThreadPoolExecutor(os.cpu_count(), "encode")

    def read(self, inputs: Sequence[Sequence[str]]) -> list[list[float]]:
        """The model's result for each input, which is one text or a pair."""
        return list(self._threads.map(self._read, inputs))

    def _read(self, texts: Sequence[str]) -> list[float]:
        tokens = np.array(self._tokenizer.encode(texts[0], texts[1] if texts[1:] else None).ids, np.int64)
        [result] = self._session.run(None, {"tokens": tokens, "places": np.arange(len(tokens), dtype=np.int64)})
        return list(result[0].tolist())
