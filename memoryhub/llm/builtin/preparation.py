"""Get a model ready in the background, on first use, and say how far that is."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from memoryhub.lib.errors import Refusal

Report = Callable[[str], None]

RETRY_SECONDS = 10

logger = logging.getLogger(__name__)


class NotReady(Refusal):
    """The model cannot answer yet."""

    code = "model_not_ready"
    status = 503


@dataclass(frozen=True)
class Status:
    state: Literal["preparing", "ready", "failed"]
    detail: str


def load_model(name: str, report: Report) -> Any:
    """Load a built-in model, after downloading it if need be. `report` is called with each progress message."""
    # Imported here because they take seconds and memory, and many installations never use these models.
    from memoryhub.llm.builtin.model_files import converted_model
    from memoryhub.llm.builtin.pinned import MODELS

    folder = converted_model(MODELS[name], report)
    report("Loading the built-in model.")
    try:
        return MODELS[name].load(folder)
    except Exception as error:  # tokenizers raises nothing more specific.
        raise NotReady(
            f"The built-in model could not be loaded ({error}). Delete {folder} to have it prepared again."
        ) from error


class Preparation:
    """Downloads, converts and loads a built-in model in a background thread, on first use."""

    def __init__(
        self, name: str, load: Callable[[str, Report], Any] = load_model, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._name, self._load = name, load
        self._clock = clock
        self._lock = threading.Lock()
        self._status: Status | None = None
        self._model: Any = None
        self._has_settled = threading.Event()
        self._first_asked_at = self._retry_at = 0.0

    def status(self) -> Status:
        """Say at once how far the model is from ready. Starts the work if it has not begun, or failed a while ago."""
        with self._lock:
            if self._status is None or (self._status.state == "failed" and self._clock() >= self._retry_at):
                self._status = Status("preparing", "Preparing the built-in model.")
                threading.Thread(target=self._prepare, name="prepare-model", daemon=True).start()
            return self._status

    def model(self, patience: float = 0) -> Any:
        """The loaded model. Raises `NotReady` while it is being prepared, or if that failed.

        Callers wait until `patience` seconds after the first of them asked: enough to load, and not to download.
        """
        self.status()
        self._first_asked_at = self._first_asked_at or self._clock()
        self._has_settled.wait(max(0, self._first_asked_at + patience - self._clock()))
        status = self.status()
        if self._model is None:
            raise NotReady(status.detail, code="model_failed" if status.state == "failed" else NotReady.code)
        return self._model

    def _prepare(self) -> None:
        try:
            self._model = self._load(self._name, lambda detail: self._set(Status("preparing", detail)))
        except NotReady as failure:
            logger.warning(failure.message)
            self._fail(failure.message)
        except Exception as error:
            logger.exception("The built-in model could not be prepared.")
            self._fail(f"The built-in model could not be prepared ({error!r}). See the server's log.")
        else:
            self._set(Status("ready", f"{self._name} is ready."))
        self._has_settled.set()

    def _fail(self, detail: str) -> None:
        self._retry_at = self._clock() + RETRY_SECONDS
        self._set(Status("failed", detail))

    def _set(self, status: Status) -> None:
        with self._lock:
            self._status = status
