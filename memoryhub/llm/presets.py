"""Starting values for well-known providers."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Preset:
    label: str
    base_url: str
    model: str
    temperature: float | None = 0
    max_tokens: int | None = 4096
    extra_body: dict[str, Any] = field(default_factory=dict)
    concurrency: int = 8


# An agent takes many turns, where a model takes one.
RUNNER_TIMEOUT = 600

PRESETS = {
    # OpenAI's reasoning models refuse `max_tokens`, and any temperature but their own.
    "openai": Preset(
        "OpenAI",
        "https://api.openai.com/v1",
        "gpt-5-mini",
        temperature=None,
        max_tokens=None,
        extra_body={"max_completion_tokens": 8192},
    ),
    "anthropic": Preset("Anthropic", "https://api.anthropic.com/v1", "claude-haiku-4-5"),
    "deepseek": Preset("DeepSeek", "https://api.deepseek.com/v1", "deepseek-chat"),
    # Qwen allows thinking only on streamed requests for some models.
    "qwen": Preset(
        "Qwen",
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "qwen-plus",
        extra_body={"enable_thinking": False},
    ),
    "ollama": Preset("Ollama", "http://localhost:11434/v1", "llama3.2", concurrency=1),
}
