"""Serve the built-in models on the standard library's HTTP server: it starts at once, and the models set the pace."""

import json
import logging
import selectors
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from memoryhub.lib.errors import Invalid, NotFound, Refusal
from memoryhub.lib.files.decoding import storable
from memoryhub.lib.limits import BATCH_ITEMS, MIB
from memoryhub.llm.builtin import ENGLISH_EMBEDDER, MODEL_NAME, MULTILINGUAL_EMBEDDER, READER
from memoryhub.llm.builtin.chat import as_completion, read_chat
from memoryhub.llm.builtin.preparation import RETRY_SECONDS, NotReady, Preparation

BODY_BYTES = 32 * MIB
LOADING_SECONDS = 8
EMBEDDERS = (ENGLISH_EMBEDDER, MULTILINGUAL_EMBEDDER)

logger = logging.getLogger(__name__)


class Server(ThreadingTCPServer):
    # Not HTTPServer, which looks up its own host name before it listens: that can take seconds.
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, address: tuple[str, int]) -> None:
        super().__init__(address, _Handler)
        self.models = {name: Preparation(name) for name in (MODEL_NAME, *EMBEDDERS, READER)}
        self.url = f"http://{address[0]}:{self.server_address[1]}/v1"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        self._answer()

    def do_POST(self) -> None:
        self._answer()

    def log_message(self, format: str, *args: Any) -> None:
        logger.debug(format, *args)

    def _answer(self) -> None:
        # A client that has gone, or never finished its request, is owed nothing.
        with suppress(ConnectionError, TimeoutError):
            try:
                self._send(HTTPStatus.OK, self._route())
            except Refusal as refusal:
                self._send(refusal.status, {"error": {"code": refusal.code, "message": refusal.message}})

    def _route(self) -> dict[str, Any]:
        preparation = self.server.models[MODEL_NAME]
        match self.command, self.path.partition("?")[0].rstrip("/"):
            case "GET", "/v1/status":
                return asdict(preparation.status())
            case "GET", "/v1/models":
                model = {"id": MODEL_NAME, "object": "model", "created": 0, "owned_by": "HuggingFaceTB"}
                return {"object": "list", "data": [model]}
            case "POST", "/v1/chat/completions":
                chat = read_chat(self._body())
                return as_completion(preparation.model().reply(chat, abandoned=self._client_left))
            case "POST", "/v1/embeddings":
                return self._encoded(EMBEDDERS, texts_each=1, result="embedding")
            case "POST", "/v1/pairs":
                return self._encoded([READER], texts_each=2, result="logits")
        raise NotFound("No such route. Use POST /v1/chat/completions, GET /v1/models or GET /v1/status.")

    def _encoded(self, models: Sequence[str], *, texts_each: int, result: str) -> dict[str, Any]:
        name, inputs = _read_inputs(self._body(), models, texts_each)
        rows = self.server.models[name].model(LOADING_SECONDS).encode(inputs)
        return {"object": "list", "data": [{"index": at, result: row} for at, row in enumerate(rows)]}

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or len(length) > 12 or int(length) > BODY_BYTES:
            raise Invalid(f"Send a body of at most {BODY_BYTES // MIB} MiB, with its Content-Length.")
        return self.rfile.read(int(length))

    def _client_left(self) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            try:
                return bool(selector.select(timeout=0)) and not self.connection.recv(1, socket.MSG_PEEK)
            except ConnectionError:
                return True

    def _send(self, status: int, payload: dict[str, Any]) -> None:
        body = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status == NotReady.status:
            self.send_header("Retry-After", str(RETRY_SECONDS))
        self.end_headers()
        self.wfile.write(body)


def _read_inputs(body: bytes, models: Sequence[str], texts_each: int) -> tuple[str, list[list[str]]]:
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"model": str(name), "input": list(items)} if name in models and len(items) <= BATCH_ITEMS:
                inputs = [item if isinstance(item, list) else [item] for item in items]
                if all([type(text) for text in texts] == [str] * texts_each for texts in inputs):
                    return name, [[storable(text) for text in texts] for texts in inputs]
    each = "texts" if texts_each == 1 else "pairs of texts"
    raise Invalid(f"`model` must be {' or '.join(models)}, and `input` must list up to {BATCH_ITEMS:,} {each}.")
