"""Turn a text encoder's weights into an int8 ONNX graph. The stock exporter would need PyTorch.

A graph reads one text at a time. So it needs no padding, and a text's result never depends on its batch.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

FILE = "model.onnx"
LAYERS = HEADS = 12
# DeBERTa's relative positions are exact up to this distance, so no graph here reads more tokens.
MOST_TOKENS = 128


class _Graph:
    """Each method adds a step, and returns the name of its result."""

    def __init__(self, weights: Mapping[str, np.ndarray], prefix: str, epsilon: float) -> None:
        self._weights = {name.removeprefix(prefix): values for name, values in weights.items()}
        self._epsilon = epsilon
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def weight(self, name: str) -> np.ndarray:
        return self._weights[name].astype(np.float32)

    def step(self, operator: str, *inputs: str | np.ndarray | list[int], **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(np.asarray(each)) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [result := f"step{len(self.nodes)}"], **attributes))
        return result

    def _constant(self, values: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(values, name := f"constant{len(self.constants)}"))
        return name

    def words(self) -> str:
        table, scales = _rounded(self.weight("embeddings.word_embeddings.weight"), most=127)
        rows = self.step("Cast", self.step("Gather", table, "tokens"), to=TensorProto.FLOAT)
        return self.step("Mul", rows, self.step("Gather", scales, "tokens"))

    def dense(self, x: str, name: str, *, exact: bool = False) -> str:
        weight, bias = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        if exact:
            return self.step("Gemm", x, weight, bias, transB=1)
        # Seven bits, since the products of eight overflow on processors that have AVX2 and no VNNI.
        table, scales = _rounded(weight, most=63)
        return self.step("DynamicQuantizeMatMul", x, table.T, scales.ravel(), "", bias, domain="com.microsoft")

    def norm(self, x: str, name: str) -> str:
        scale, bias = self.weight(f"{name}.LayerNorm.weight"), self.weight(f"{name}.LayerNorm.bias")
        return self.step("LayerNormalization", x, scale, bias, epsilon=self._epsilon)

    def heads(self, x: str) -> str:
        return self.step("Transpose", self.step("Reshape", x, [0, HEADS, -1]), perm=[1, 0, 2])

    def flipped(self, x: str) -> str:
        return self.step("Transpose", x, perm=[0, 2, 1])

    def rest_of_layer(self, x: str, at: str, scores: str, values: str, *, spread: float, exact: bool = False) -> str:
        shares = self.step("Softmax", self.step("Mul", scores, np.array(spread**-0.5, np.float32)))
        mixed = self.step(
            "Reshape", self.step("Transpose", self.step("MatMul", shares, values), perm=[1, 0, 2]), [0, -1]
        )
        x = self.norm(self.step("Add", x, self.dense(mixed, f"{at}.attention.output.dense")), f"{at}.attention.output")
        wide = self.step("Gelu", self.dense(x, f"{at}.intermediate.dense"), domain="com.microsoft")
        return self.norm(self.step("Add", x, self.dense(wide, f"{at}.output.dense", exact=exact)), f"{at}.output")

    def save(self, result: str, folder: Path) -> None:
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["length"]) for name in ("tokens", "places")]
        output = helper.make_tensor_value_info(result, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "encoder", inputs, [output], self.constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=versions, ir_version=8), folder / FILE)


def _rounded(rows: np.ndarray, *, most: int) -> tuple[np.ndarray, np.ndarray]:
    scales = np.abs(rows).max(axis=1, keepdims=True).clip(1e-12) / most
    return (rows / scales).round().astype(np.int8), scales


def _bert(graph: _Graph, *, first_place: int) -> str:
    places = graph.weight("embeddings.position_embeddings.weight")[first_place:]
    places += graph.weight("embeddings.token_type_embeddings.weight")[0]
    x = graph.norm(graph.step("Add", graph.words(), graph.step("Gather", places, "places")), "embeddings")
    for at in (f"encoder.layer.{number}" for number in range(LAYERS)):
        queries, keys, values = (
            graph.heads(graph.dense(x, f"{at}.attention.self.{part}")) for part in ("query", "key", "value")
        )
        scores = graph.step("MatMul", queries, graph.flipped(keys))
        x = graph.rest_of_layer(x, at, scores, values, spread=places.shape[1] / HEADS)
    return x


def embedder(weights: Path, _tokenizer: Path, folder: Path) -> None:
    """Write a BERT whose result is the mean of its tokens' vectors."""
    graph = _Graph(safetensors.numpy.load_file(weights), "", 1e-12)
    graph.save(graph.step("ReduceMean", _bert(graph, first_place=0), axes=[0]), folder)


def reranker(weights: Path, _tokenizer: Path, folder: Path) -> None:
    """Write an XLM-RoBERTa whose result is one logit."""
    graph = _Graph(safetensors.numpy.load_file(weights), "roberta.", 1e-5)
    first = graph.step("Gather", _bert(graph, first_place=2), [0])
    pooled = graph.step("Tanh", graph.dense(first, "classifier.dense", exact=True))
    graph.save(graph.dense(pooled, "classifier.out_proj", exact=True), folder)


def inference(weights: Path, _tokenizer: Path, folder: Path) -> None:
    """Write a DeBERTa-v3 whose result is a logit for each class."""
    graph = _Graph(safetensors.numpy.load_file(weights), "deberta.", 1e-7)
    table = graph.weight("encoder.rel_embeddings.weight")
    relative = graph.norm(graph.step("Identity", table[256 - MOST_TOKENS : 256 + MOST_TOKENS]), "encoder")
    # The row of `relative` for each two tokens, for each head.
    distances = graph.step("Sub", graph.step("Unsqueeze", "places", [1]), "places")
    rows = graph.step("Add", distances, np.full((HEADS, 1, 1), MOST_TOKENS))

    def by_distance(tokens: str, name: str, rows: str) -> str:
        places = graph.flipped(graph.heads(graph.dense(relative, name, exact=True)))
        return graph.step("GatherElements", graph.step("MatMul", tokens, places), rows, axis=2)

    x = graph.norm(graph.words(), "embeddings")
    for at in (f"encoder.layer.{number}" for number in range(LAYERS)):
        names = [f"{at}.attention.self.{part}_proj" for part in ("query", "key", "value")]
        queries, keys, values = (graph.heads(graph.dense(x, name)) for name in names)
        scores = graph.step(
            "Sum",
            graph.step("MatMul", queries, graph.flipped(keys)),
            by_distance(queries, names[1], rows),
            graph.flipped(by_distance(keys, names[0], graph.flipped(rows))),
        )
        # A few huge values enter this model's output layers, and would round all the others to nothing.
        x = graph.rest_of_layer(x, at, scores, values, spread=3 * table.shape[1] / HEADS, exact=True)
    pooled = graph.step(
        "Gelu", graph.dense(graph.step("Gather", x, [0]), "pooler.dense", exact=True), domain="com.microsoft"
    )
    graph.save(graph.dense(pooled, "classifier", exact=True), folder)
