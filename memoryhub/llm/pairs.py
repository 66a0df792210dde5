"""Have the built-in models read pairs of texts. Nothing here touches the database."""

import json
from collections.abc import Sequence

import numpy as np

from memoryhub.llm.embeddings import LONGEST_TEXT, BuiltIn


def answer_logits(models: BuiltIn, query: str, texts: Sequence[str]) -> np.ndarray:
    """How well each text answers the query, from about -10 to 10. Raises `Unavailable`."""
    return _logits(models, "rerank", [(query, text) for text in texts])[:, 0]


def contradictions(models: BuiltIn, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """The chance that each pair's first text contradicts its second. Raises `Unavailable`."""
    # The classes are entailment, neutral and contradiction.
    odds = np.exp(_logits(models, "inference", pairs))
    return np.asarray(odds[:, 2] / odds.sum(axis=1))


def _logits(models: BuiltIn, route: str, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    request = {"input": [[text[:LONGEST_TEXT] for text in pair] for pair in pairs]}
    return np.array([item["logits"] for item in json.loads(models.post(route, request).body)["data"]])
