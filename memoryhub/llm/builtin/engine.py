"""Run the converted model.

Requests take turns, and a prompt is always read in the same parts, so a greedy reply depends on no other request.
"""

import random
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession, OrtValue
from tokenizers import Tokenizer

from memoryhub.lib.errors import Invalid
from memoryhub.llm.builtin.chat import Chat, Message, Reply
from memoryhub.llm.builtin.model_files import TOKENIZER
from memoryhub.llm.builtin.sessions import open_session, threads

# Half of what the model allows. A token's state takes 80 KB.
CONTEXT_TOKENS = 4096
# Room for the system messages of both arms of an evaluation.
CACHED_TOKENS = 2 * CONTEXT_TOKENS
# A prompt is read in parts, since attention's memory grows with the square of a part.
PART_TOKENS = 128

LAYERS, SHARED_HEADS, HEAD_SIZE = 32, 5, 64
# The graph's names for each layer's keys and values, before a step and after it.
STATES = [(f"{part}{layer}", f"new_{part}{layer}") for layer in range(LAYERS) for part in ("keys", "values")]

_START, _END = "<|im_start|>", "<|im_end|>"
# What the model was trained to see when a conversation has no system message.
_DEFAULT_SYSTEM = Message("system", "You are a helpful AI assistant named SmolLM, trained by Hugging Face")


class Engine:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._start, self._end = self._tokens(_START + _END)
        # Otherwise `<|im_end|>` in a message would end its turn, and a case could speak as the system.
        self._tokenizer.encode_special_tokens = True
        self._session = open_session(folder, threads=threads())
        # The state after each recent system message, the least recently used first.
        self._cached: dict[tuple[int, ...], np.ndarray] = {}
        self._turn = threading.Lock()

    def reply(self, chat: Chat, *, abandoned: Callable[[], bool]) -> Reply:
        """Answer the chat. Raises ConnectionAbortedError once nobody waits any more."""
        system, conversation = self._prompt(chat.messages)
        prompt_tokens = len(system) + len(conversation)
        if prompt_tokens >= CONTEXT_TOKENS:
            raise _too_long()
        most, ids = min(chat.max_tokens, CONTEXT_TOKENS - prompt_tokens), list[int]()
        with self._turn:
            reading = _Reading(self._session, prompt_tokens + most, abandoned)
            self._begin_with(tuple(system), reading)
            while len(ids) < most and self._end not in ids[-1:]:
                ids.append(_choose(reading.read(ids[-1:] or conversation), chat))
        return Reply(
            text=self._tokenizer.decode(ids),
            cut_off=self._end not in ids[-1:],
            prompt_tokens=prompt_tokens,
            completion_tokens=len(ids),
        )

    def _begin_with(self, system: tuple[int, ...], reading: "_Reading") -> None:
        if (state := self._cached.pop(system, None)) is None:
            while sum(map(len, (*self._cached, system))) > CACHED_TOKENS:
                del self._cached[next(iter(self._cached))]
            reading.read(system)
            state = reading.state()
        else:
            reading.resume(state)
        self._cached[system] = state

    def _prompt(self, messages: tuple[Message, ...]) -> tuple[list[int], list[int]]:
        """ChatML tokens, in two parts: the system message, which many requests share, and the rest."""
        # Spare the tokenizer megabytes of text that could never fit.
        if sum(len(message.text) + 64 for message in messages) > CONTEXT_TOKENS * 32:
            raise _too_long()
        system, *rest = messages if messages[0].role == "system" else (_DEFAULT_SYSTEM, *messages)
        conversation = [token for message in rest for token in self._message_tokens(message)]
        return self._message_tokens(system), [*conversation, self._start, *self._tokens("assistant\n")]

    def _message_tokens(self, message: Message) -> list[int]:
        return [self._start, *self._tokens(f"{message.role}\n{message.text}"), self._end, *self._tokens("\n")]

    def _tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)


class _Reading:
    """The model's state as it goes through one text, of `room` tokens at most. It is written in place."""

    def __init__(self, session: InferenceSession, room: int, abandoned: Callable[[], bool]) -> None:
        self._session, self._abandoned, self._length = session, abandoned, 0
        self._state = np.zeros((len(STATES), 1, SHARED_HEADS, room, HEAD_SIZE), np.float32)
        self._binding = session.io_binding()
        self._binding.bind_output(session.get_outputs()[0].name)
        for (before, after), values in zip(STATES, map(OrtValue.ortvalue_from_numpy, self._state), strict=True):
            self._binding.bind_ortvalue_input(before, values)
            self._binding.bind_ortvalue_output(after, values)

    def read(self, tokens: Sequence[int]) -> np.ndarray:
        """Read on, and return the logits of the token that comes next."""
        for start in range(0, len(tokens), PART_TOKENS):
            if self._abandoned():
                raise ConnectionAbortedError
            part = tokens[start : start + PART_TOKENS]
            self._length += len(part)
            self._binding.bind_cpu_input("ids", np.array([part], np.int64))
            self._binding.bind_cpu_input("last", np.array([self._length - 1], np.int32))
            self._session.run_with_iobinding(self._binding)
        return np.asarray(self._binding.get_outputs()[0].numpy()[0])

    def state(self) -> np.ndarray:
        return self._state[..., : self._length, :].copy()

    def resume(self, state: np.ndarray) -> None:
        self._length = state.shape[-2]
        self._state[..., : self._length, :] = state


def _choose(logits: np.ndarray, chat: Chat) -> int:
    """The likeliest token, or at a temperature, a draw from the fewest tokens that make up `top_p`."""
    if chat.temperature < 0.01 or chat.top_p == 0:
        return int(logits.argmax())
    order = np.argsort(-logits)
    totals = np.cumsum(np.exp((logits[order] - logits.max()) / chat.temperature), dtype=float)
    kept = totals[np.searchsorted(totals, chat.top_p * totals[-1])]
    return int(order[np.searchsorted(totals, random.random() * kept)])


def _too_long() -> Invalid:
    return Invalid(
        f"The prompt does not fit the built-in model's {CONTEXT_TOKENS:,} tokens. "
        "Shorten the skill or the case, or use another endpoint.",
        code="context_length_exceeded",
    )
