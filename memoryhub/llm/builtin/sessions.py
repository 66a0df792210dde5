"""Load a converted model into ONNX Runtime."""

import os
from pathlib import Path

from onnxruntime import InferenceSession, SessionOptions

GRAPH = "model.onnx"
MAX_THREADS = 4


def open_session(folder: Path, *, threads: int) -> InferenceSession:
    options = SessionOptions()
    options.intra_op_num_threads = threads
    # Threads that spin while they wait for each other crawl once anything else wants a core.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without it, products of bytes overflow on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    # It would keep a plan of its memory for every length of input.
    options.enable_mem_pattern = False
    return InferenceSession(folder / GRAPH, options, providers=["CPUExecutionProvider"])


def threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("MEMORYHUB_MODEL_THREADS", "")
    return max(1, int(asked)) if asked.isdecimal() else min(cores, MAX_THREADS)
