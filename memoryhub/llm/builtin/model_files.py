"""Get a model's files from the Hugging Face Hub or a folder, and keep one converted copy for each user."""

import hashlib
import io
import os
import shutil
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import hf_hub_download
from huggingface_hub.utils import tqdm  # type: ignore[attr-defined]
from platformdirs import user_cache_path

from memoryhub.llm.builtin import MODEL_NAME
from memoryhub.llm.builtin.preparation import NotReady, Report

WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"


@dataclass(frozen=True)
class Model:
    """A model on the hub, pinned."""

    repository: str
    _: KW_ONLY
    revision: str
    # The SHA-256 of each file.
    weights: str
    tokenizer: str
    # From the weights, into a folder.
    convert: Callable[[Path, Path], None]
    load: Callable[[Path], Any]
    # Ends the folder's name, so that another conversion makes another folder.
    form: str = "onnx"

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]

    @property
    def within_source(self) -> str:
        """The folder within MEMORYHUB_MODEL_SOURCE that has its files."""
        return "" if self.name == MODEL_NAME else self.name


def _original_file(model: Model, name: str, sha256: str, report: Report) -> Path:
    """The path of a model's file, downloaded if need be and hash-checked."""
    folder = os.environ.get("MEMORYHUB_MODEL_SOURCE")
    path = Path(folder, model.within_source, name).expanduser() if folder else _download(model, name, report)
    if not path.is_file():
        raise NotReady(f"MEMORYHUB_MODEL_SOURCE: {path.parent} has no {name}. Copy it there from {model.repository}.")
    report("Checking the built-in model's files.")
    # Installations share what is converted from this, so it must be the very file they all expect.
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            raise NotReady(
                f"{path.resolve()} is damaged, or is not the {name} of {model.repository} at revision "
                f"{model.revision[:7]}. Delete it and fetch it again."
            )
    return path


def _download(model: Model, name: str, report: Report) -> Path:
    class Progress(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": False, "file": io.StringIO()})

        def display(self, *args: Any, **options: Any) -> None:
            if self.total:
                report(f"Downloading the built-in model: {self.n / 1e6:.0f} of {self.total / 1e6:.0f} MB.")

    report("Looking for the built-in model on Hugging Face.")
    try:
        return Path(hf_hub_download(model.repository, name, revision=model.revision, tqdm_class=Progress))
    except Exception as error:  # Each of the hub's transports has errors of its own.
        raise NotReady(
            f"The built-in model could not be downloaded from Hugging Face ({_cause(error)}). Check the "
            f"connection and the free disk space, or copy {WEIGHTS} and {TOKENIZER} from {model.repository} into "
            f"{Path('FOLDER', model.within_source)} and set MEMORYHUB_MODEL_SOURCE to that FOLDER. "
            "You can also add another endpoint in Settings."
        ) from error


def _cause(error: BaseException) -> str:
    # The hub words every failure, a 403 included, as "check your connection".
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    if error.__cause__:
        return _cause(error.__cause__)
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def converted_model(model: Model, report: Report) -> Path:
    """A model's folder, made whole or not at all if it is missing. Calls `report` with progress."""
    cache = Path(os.environ.get("MEMORYHUB_MODEL_CACHE") or user_cache_path("memoryhub") / "models")
    folder = cache.expanduser() / f"{model.name}-{model.revision[:7]}-{model.form}"
    try:
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            report("Waiting for another process that is preparing the built-in model.")
            with FileLock(f"{folder}.lock"):
                if not folder.is_dir():
                    _build(model, folder, report)
    except OSError as error:
        raise NotReady(
            f"The built-in model could not be saved ({error}). "
            "Set MEMORYHUB_MODEL_CACHE to a writable folder with 700 MB free."
        ) from error
    return folder


def _build(model: Model, folder: Path, report: Report) -> None:
    tokenizer = _original_file(model, TOKENIZER, model.tokenizer, report)
    weights = _original_file(model, WEIGHTS, model.weights, report)
    report("Converting the built-in model. This happens once.")
    # Always the same name, so that what a killed process left behind is cleared.
    partial = Path(f"{folder}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    model.convert(weights, partial)
    shutil.copyfile(tokenizer, partial / TOKENIZER)
    for path in partial.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    partial.rename(folder)
