"""Turn each model's published weights into a graph. The stock exporters would need PyTorch."""

from pathlib import Path

import numpy as np
import safetensors
from numpy.typing import NDArray

from memoryhub.llm.builtin.engine import CONTEXT_TOKENS, HEAD_SIZE, LAYERS, SHARED_HEADS, STATES
from memoryhub.llm.builtin.graphs import Graph

# What makes a reader of a search reranker. `benchmarks/reader/train.py` makes it.
ADAPTER = Path(__file__).with_name("reader.safetensors")


class _Weights:
    """The tensors of some files, by name."""

    def __init__(self, *files: Path, prefix: str = "") -> None:
        tensors = (tensor for file in files for tensor in safetensors.deserialize(file.read_bytes()))
        self._stored = {name.removeprefix(prefix): tensor for name, tensor in tensors}

    def take(self, name: str) -> NDArray[np.float32]:
        tensor = self._stored.pop(name)
        if tensor["dtype"] == "BF16":
            # NumPy has no bfloat16, which is the upper half of a float32.
            values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        else:
            values = np.frombuffer(tensor["data"], {"F16": "<f2", "F32": "<f4"}[tensor["dtype"]])
        return values.reshape(tensor["shape"]).astype(np.float32)

    def matrix(self, layer: str) -> NDArray[np.float32]:
        """A linear layer's weight, with what an adapter adds to it."""
        added = self.take(f"{layer}.up") @ self.take(f"{layer}.down") if f"{layer}.up" in self._stored else 0
        return self.take(f"{layer}.weight") + added

    def matrices(self, *layers: str) -> NDArray[np.float32]:
        """Those of layers that read the same input, as one."""
        return np.concatenate([self.matrix(layer) for layer in layers])

    def with_bias(self, *layers: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self.matrices(*layers), np.concatenate([self.take(f"{layer}.bias") for layer in layers])


def chat_model(file: Path, folder: Path) -> None:
    """Write SmolLM2, a Llama decoder with the figures of its config.json. It gives the next token's logits."""
    graph, weights = Graph(), _Weights(file, prefix="model.")
    linear = graph.linear_by_blocks

    def normalised(x: str, layer: str) -> str:
        return graph.apply("SimplifiedLayerNormalization", x, weights.matrix(layer), epsilon=1e-5)

    angles = np.outer(np.arange(CONTEXT_TOKENS), 100_000 ** -np.linspace(0, 1, HEAD_SIZE // 2, endpoint=False))
    turns = [graph.constant(turn(angles).astype(np.float32)) for turn in (np.cos, np.sin)]
    last = graph.input("last", np.int32, 1)
    length = graph.apply("Add", graph.apply("Squeeze", last), np.int32(1))
    table = weights.matrix("embed_tokens")
    x = graph.embed(graph.input("ids", np.int64, 1, "tokens"), table)
    for number in range(LAYERS):
        at, states = f"layers.{number}", STATES[2 * number : 2 * number + 2]
        asking = weights.matrices(*(f"{at}.self_attn.{part}_proj" for part in "qkv"))
        attended = graph.apply(
            "GroupQueryAttention",
            *(linear(normalised(x, f"{at}.input_layernorm"), asking), "", ""),
            *(graph.input(before, np.float32, 1, SHARED_HEADS, "room", HEAD_SIZE) for before, _ in states),
            *(last, length, *turns),
            also=[after for _, after in states],
            num_heads=15,
            kv_num_heads=SHARED_HEADS,
            do_rotary=1,
        )
        x = graph.apply("Add", x, linear(attended, weights.matrix(f"{at}.self_attn.o_proj")))
        widening = weights.matrices(f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj")
        widened = linear(normalised(x, f"{at}.post_attention_layernorm"), widening)
        gate = graph.apply("Split", widened, also=[f"{at}.up"], axis=-1, num_outputs=2)
        gated = graph.apply("Mul", graph.apply("QuickGelu", gate, alpha=1.0), f"{at}.up")
        x = graph.apply("Add", x, linear(gated, weights.matrix(f"{at}.mlp.down_proj")))
    logits = linear(normalised(graph.apply("Gather", x, -1, axis=1), "norm"), table)
    graph.save(folder, logits, *(after for _, after in STATES))


def mean_embedder(file: Path, folder: Path) -> None:
    """Write a BERT of six layers, which gives the mean of a text's tokens."""
    graph = Graph()
    tokens = _encoder(graph, _Weights(file), layers=6, first_position=0, epsilon=1e-12)
    counted = graph.apply("Unsqueeze", graph.apply("CastLike", "mask", tokens), np.array([-1]))
    total, count = (
        graph.apply("ReduceSum", each, np.array([1]), keepdims=0)
        for each in (graph.apply("Mul", tokens, counted), counted)
    )
    graph.save(folder, graph.apply("Div", total, count))


def first_token_embedder(file: Path, folder: Path) -> None:
    """Write a RoBERTa of six layers, which gives a text's first token."""
    graph = Graph()
    tokens = _encoder(graph, _Weights(file), layers=6, first_position=2, epsilon=1e-12)
    graph.save(folder, graph.apply("Gather", tokens, 0, axis=1))


def reader(file: Path, folder: Path) -> None:
    """Write a RoBERTa with our adapter. Its two logits say that a second text answers the first, and replaces it."""
    graph, weights = Graph(), _Weights(file, ADAPTER, prefix="roberta.")
    first = graph.apply("Gather", _encoder(graph, weights, layers=12, first_position=2, epsilon=1e-5), 0, axis=1)
    pooled = graph.apply("Tanh", graph.linear(first, *weights.with_bias("classifier.dense")))
    graph.save(folder, graph.linear(pooled, *weights.with_bias("classifier.out_proj")))


def _encoder(graph: Graph, weights: _Weights, *, layers: int, first_position: int, epsilon: float) -> str:
    def normalised_sum(x: str, y: str, layer: str) -> str:
        scale, shift = (weights.take(f"{layer}.LayerNorm.{part}") for part in ("weight", "bias"))
        return graph.apply("LayerNormalization", graph.apply("Add", x, y), scale, shift, epsilon=epsilon)

    ids, mask = graph.input("ids", np.int64, "texts", "tokens"), graph.input("mask", np.int32, "texts", "tokens")
    # Every token is of the first type, so that type's vector can go with each position's.
    positions = weights.matrix("embeddings.position_embeddings")[first_position:]
    positions += weights.matrix("embeddings.token_type_embeddings")[0]
    placed = graph.apply("Slice", positions, np.array([0]), graph.apply("Shape", ids, start=1))
    x = normalised_sum(graph.embed(ids, weights.matrix("embeddings.word_embeddings")), placed, "embeddings")
    for at in (f"encoder.layer.{number}" for number in range(layers)):
        parts = (f"{at}.attention.self.{part}" for part in ("query", "key", "value"))
        asking = graph.linear(x, *weights.with_bias(*parts))
        others = [f"{at}.keys", f"{at}.values"]
        queries = graph.apply("Split", asking, also=others, axis=-1, num_outputs=3)
        attended = graph.apply("MultiHeadAttention", queries, *others, "", mask, num_heads=12)
        attended = graph.linear(attended, *weights.with_bias(f"{at}.attention.output.dense"))
        x = normalised_sum(x, attended, f"{at}.attention.output")
        widened = graph.apply("Gelu", graph.linear(x, *weights.with_bias(f"{at}.intermediate.dense")))
        x = normalised_sum(x, graph.linear(widened, *weights.with_bias(f"{at}.output.dense")), f"{at}.output")
    return x
