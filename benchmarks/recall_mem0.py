"""mem0 as `benchmarks.recall` drives it: a JSON line in, a JSON line out. It has a local store and no LLM."""

import json
import os
import sys
import time
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

MODEL = "Xenova/all-MiniLM-L6-v2"


def open_memory(folder: str) -> Any:
    # Both libraries read these when they are imported.
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=folder, ORT_DISABLE_TELEMETRY="1")
    from fastembed import SparseTextEmbedding, TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from mem0 import Memory
    from spacy.lang.en.stop_words import STOP_WORDS

    TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=MODEL), dim=384)
    memory = Memory.from_config(
        {
            "embedder": {"provider": "fastembed", "config": {"model": MODEL, "embedding_dims": 384}},
            "vector_store": {"provider": "qdrant", "config": {"path": f"{folder}/qdrant", "embedding_model_dims": 384}},
            # It must be given one, but `infer=False` never calls it.
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},
        }
    )
    # Its BM25 "model" is a list of stop words on a hub. spaCy's list needs no download.
    Path(folder, "english.txt").write_text("\n".join(STOP_WORDS))
    memory.vector_store._bm25_encoder = SparseTextEmbedding("Qdrant/bm25", specific_model_path=folder)
    return memory


def answer(memory: Any, request: list[Any]) -> Any:
    match request:
        case ["write", subject, texts]:
            return [memory.add(text, user_id=subject, infer=False)["results"][0]["id"] for text in texts]
        case ["search", subject, query, limit]:
            started = time.perf_counter()
            found = memory.search(query, filters={"user_id": subject}, top_k=limit)["results"]
            return [entry["id"] for entry in found], time.perf_counter() - started
    return f"mem0 {version('mem0ai')}"


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    with TemporaryDirectory(prefix="mem0-") as folder:
        memory = open_memory(folder)
        for line in sys.stdin:
            print(json.dumps(answer(memory, json.loads(line))), file=replies, flush=True)
        memory.vector_store.client.close()


if __name__ == "__main__":
    main()
