"""Write a model as a graph of ONNX Runtime's operators, with a byte for each weight."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from memoryhub.llm.builtin.sessions import GRAPH

# The operators that ONNX Runtime adds to the standard's.
_RUNTIME = "com.microsoft"
_ITS_OWN = {"GroupQueryAttention", "MatMulIntegerToFloat", "MatMulNBits", "MultiHeadAttention", "QuickGelu"}
# Values go from -127 to 127. A token's are unsigned, and so have this zero.
_STEP, _ZERO = np.float32(1 / 127), np.uint8(128)
_BLOCK, _IN_BYTES = 64, 4


class Graph:
    """Each method adds to the graph, and returns the name of its result."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, name: str, dtype: type, *shape: int | str) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values), f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def apply(self, operator: str, *inputs: Any, also: Sequence[str] = (), **attributes: Any) -> str:
        """An input is a name or a constant. `also` names the operator's further results."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        result, domain = f"result{len(self._nodes)}", _RUNTIME if operator in _ITS_OWN else None
        self._nodes.append(helper.make_node(operator, names, [result, *also], domain=domain, **attributes))
        return result

    def embed(self, ids: str, table: np.ndarray) -> str:
        rows, scales = _as_bytes(table)
        found = self.apply("DequantizeLinear", self.apply("Gather", rows, ids), np.float32(1))
        return self.apply("Mul", found, self.apply("Gather", scales, ids))

    def linear(self, x: str, weight: np.ndarray, bias: np.ndarray | None = None) -> str:
        """Each token is scaled to bytes by itself, so that no text's result depends on the others in its batch."""
        largest = self.apply("Max", self.apply("ReduceMax", self.apply("Abs", x), np.array([-1])), np.float32(1e-12))
        tokens = self.apply("QuantizeLinear", self.apply("Div", x, largest), _STEP, _ZERO)
        rows, scales = _as_bytes(weight)
        product = self.apply("MatMulIntegerToFloat", tokens, rows.T, _STEP, scales.ravel(), _ZERO, np.int8(0))
        product = self.apply("Mul", product, largest)
        return product if bias is None else self.apply("Add", product, bias)

    def linear_by_blocks(self, x: str, weight: np.ndarray) -> str:
        """Slower, with a scale for each block of values. A chat model has a few huge ones that drown the rest."""
        outputs, inputs = weight.shape
        blocks, scales = _as_bytes(weight.reshape(-1, _BLOCK))
        unsigned = (blocks.astype(np.int16) + _ZERO).astype(np.uint8).reshape(outputs, -1, _BLOCK)
        form = {"K": inputs, "N": outputs, "bits": 8, "block_size": _BLOCK, "accuracy_level": _IN_BYTES}
        return self.apply("MatMulNBits", x, unsigned, scales.ravel(), also=(), **form)

    def save(self, folder: Path, *results: str) -> None:
        outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in results]
        graph = helper.make_graph(self._nodes, folder.name, self._inputs, outputs, self._constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME, 1)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=9)
        onnx.save(model, folder / GRAPH, save_as_external_data=True, location="weights.bin")


def _as_bytes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows as bytes, and what one step of each row is worth."""
    scales = np.abs(rows).max(axis=1, keepdims=True).clip(1e-12) * _STEP
    return np.rint(rows / scales).astype(np.int8), scales
