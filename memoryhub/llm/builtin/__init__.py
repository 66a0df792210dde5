"""A small language model behind an OpenAI-compatible endpoint, so that evaluations run without a key."""

MODEL_NAME = "SmolLM2-360M-Instruct"
