"""Small models behind an OpenAI-compatible endpoint, so that evaluations and memory work without a key."""

import os

# ONNX Runtime reports to its maker, unless it finds this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

MODEL_NAME = "SmolLM2-360M-Instruct"
ENGLISH_EMBEDDER = "all-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDER = "granite-embedding-107m-multilingual"
READER = "mmarco-mMiniLMv2-L12-H384-v1"
