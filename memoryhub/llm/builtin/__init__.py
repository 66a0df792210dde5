"""Small models behind an OpenAI-compatible endpoint, so that evaluations and memory work without a key."""

MODEL_NAME = "SmolLM2-360M-Instruct"
EMBEDDER_NAME = "paraphrase-multilingual-MiniLM-L12-v2"
