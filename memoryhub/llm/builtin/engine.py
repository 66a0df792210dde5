"""Run the converted model.

Requests take turns. In a batch, how a prompt is computed depends on the lengths of its neighbours,
so a greedy reply would depend on which requests happened to arrive together.
"""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from ctranslate2 import Generator
from tokenizers import Tokenizer

from memoryhub.lib.errors import Invalid
from memoryhub.llm.builtin.chat import Chat, Message, Reply
from memoryhub.llm.builtin.model_files import TOKENIZER

# Half of what the model allows: attention grows with the square, and a full context takes 8 GB.
CONTEXT_TOKENS = 4096
# Room for both arms of an evaluation.
CACHED_TOKENS = 2 * CONTEXT_TOKENS
MAX_THREADS = 4

_START, _END = "<|im_start|>", "<|im_end|>"
# What the model was trained to see when a conversation has no system message.
_DEFAULT_SYSTEM = Message("system", "You are a helpful AI assistant named SmolLM, trained by Hugging Face")


class Engine:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        # Otherwise `<|im_end|>` in a message would end its turn, and a case could speak as the system.
        self._tokenizer.encode_special_tokens = True
        self._generator = Generator(str(folder), compute_type="int8", intra_threads=threads())
        self._cached: set[tuple[str, ...]] = set()
        self._turn = threading.Lock()

    def reply(self, chat: Chat, *, abandoned: Callable[[], bool]) -> Reply:
        """Answer the chat. Raises ConnectionAbortedError if nobody waits any more when its turn comes."""
        system, conversation = self._prompt(chat.messages)
        prompt_tokens = len(system) + len(conversation)
        if prompt_tokens >= CONTEXT_TOKENS:
            raise _too_long()
        with self._turn:
            if abandoned():
                raise ConnectionAbortedError
            self._make_room_for(system)
            [result] = self._generator.generate_batch(
                [conversation],
                static_prompt=system,
                include_prompt_in_result=False,
                max_length=min(chat.max_tokens, CONTEXT_TOKENS - prompt_tokens),
                return_end_token=True,
                callback=lambda step: abandoned(),
                **_sampling(chat),
            )
        ids = result.sequences_ids[0]
        return Reply(
            text=self._tokenizer.decode(ids),
            cut_off=result.sequences[0][-1:] != [_END],
            prompt_tokens=prompt_tokens,
            completion_tokens=len(ids),
        )

    def _prompt(self, messages: tuple[Message, ...]) -> tuple[list[str], list[str]]:
        """ChatML tokens, in two parts: the system message, which many requests share, and the rest."""
        # Spare the tokenizer megabytes of text that could never fit.
        if sum(len(message.text) + 64 for message in messages) > CONTEXT_TOKENS * 32:
            raise _too_long()
        system, *rest = messages if messages[0].role == "system" else (_DEFAULT_SYSTEM, *messages)
        conversation = [token for message in rest for token in self._message_tokens(message)]
        return self._message_tokens(system), [*conversation, _START, *self._tokens("assistant\n")]

    def _message_tokens(self, message: Message) -> list[str]:
        return [_START, *self._tokens(f"{message.role}\n{message.text}"), _END, *self._tokens("\n")]

    def _tokens(self, text: str) -> list[str]:
        tokens: list[str] = self._tokenizer.encode(text, add_special_tokens=False).tokens
        return tokens

    def _make_room_for(self, system: list[str]) -> None:
        """CTranslate2 keeps the state of every static prompt until the model is unloaded."""
        key = tuple(system)
        if sum(map(len, self._cached | {key})) > CACHED_TOKENS:
            self._generator.unload_model()
            self._generator.load_model()
            self._cached.clear()
        self._cached.add(key)


def threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("MEMORYHUB_MODEL_THREADS", "")
    return max(1, int(asked)) if asked.isdecimal() else min(cores, MAX_THREADS)


def _sampling(chat: Chat) -> dict[str, float]:
    if chat.temperature < 0.01 or chat.top_p == 0:
        return {"sampling_topk": 1}
    return {"sampling_topk": 0, "sampling_temperature": chat.temperature, "sampling_topp": chat.top_p}


def _too_long() -> Invalid:
    return Invalid(
        f"The prompt does not fit the built-in model's {CONTEXT_TOKENS:,} tokens. "
        "Shorten the skill or the case, or use another endpoint.",
        code="context_length_exceeded",
    )
