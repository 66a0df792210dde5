"""The server before it has a model. The hub is a stand-in on loopback."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import HTTPError

import pytest

from memoryhub.llm.builtin import MODEL_NAME
from tests.support.builtin import open_directly, running_server, settled_status

CHAT = {"model": MODEL_NAME, "messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    empty = str(tmp_path_factory.mktemp("empty"))
    with running_server(MEMORYHUB_MODEL_CACHE=empty, MEMORYHUB_MODEL_SOURCE=empty) as url:
        yield url


@pytest.fixture
def refusing_hub():
    class Forbid(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Forbid) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{hub.server_port}"
        hub.shutdown()


def refusal(url, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    with pytest.raises(HTTPError) as raised:
        open_directly(f"{url}/chat/completions", data)
    with raised.value as response:
        return response.code, response.headers, json.load(response)["error"]["message"]


def test_starting_imports_nothing_heavy():
    script = "import sys, memoryhub.llm.builtin.__main__; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "memoryhub.llm.builtin.server" in modules
    assert not modules & {"django", "huggingface_hub", "numpy", "onnxruntime", "tokenizers"}


def test_the_model_is_listed_before_it_is_ready(url):
    with open_directly(f"{url}/models") as response:
        assert [model["id"] for model in json.load(response)["data"]] == [MODEL_NAME]


def test_an_early_chat_is_told_to_come_back(url):
    status, headers, _ = refusal(url, CHAT)
    assert (status, headers["Retry-After"]) == (503, "10")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": "other"}, MODEL_NAME),
        ({"messages": []}, "no messages"),
        ({"messages": ["Hello"]}, "malformed"),
        ({"messages": [{"role": "narrator", "content": "Hello"}]}, "malformed"),
        ({"messages": [{"role": "tool", "content": "42"}]}, "tools"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "only text"),
        ({"tools": [{"type": "function"}]}, "`tools`"),
        ({"stream": True}, "`stream`"),
        ({"n": 2}, "`n`"),
        ({"response_format": {"type": "json_object"}}, "`response_format`"),
        ({"max_tokens": 0}, "`max_tokens`"),
        ({"max_completion_tokens": "9"}, "`max_completion_tokens`"),
        ({"temperature": float("nan")}, "`temperature`"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(url, change, words):
    status, _, message = refusal(url, CHAT | change)
    assert status == 400
    assert words in message


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff", b"[" * 100_000], ids=["cut", "list", "binary", "deep"])
def test_a_body_that_is_no_json_object_is_refused(url, body):
    assert refusal(url, body)[0] == 400


def test_a_source_folder_without_the_files_says_which_is_missing(url):
    status = settled_status(url)
    assert status["state"] == "failed"
    assert "has no tokenizer.json" in status["detail"]


def test_other_files_than_the_pinned_ones_never_reach_the_shared_cache(tmp_path):
    (tmp_path / "tokenizer.json").write_text("{}")
    cache = tmp_path / "cache"
    with running_server(MEMORYHUB_MODEL_CACHE=str(cache), MEMORYHUB_MODEL_SOURCE=str(tmp_path)) as url:
        assert "is damaged, or is not the tokenizer.json" in settled_status(url)["detail"]
    assert not any(path.is_dir() for path in cache.iterdir())


def test_a_refused_download_says_what_happened_and_what_to_do(tmp_path, refusing_hub):
    with running_server(
        HF_ENDPOINT=refusing_hub,
        HF_HOME=str(tmp_path),
        HF_HUB_CACHE=str(tmp_path),
        HF_HUB_OFFLINE="0",
        NO_PROXY="127.0.0.1",
        MEMORYHUB_MODEL_CACHE=str(tmp_path),
        MEMORYHUB_MODEL_SOURCE="",
    ) as url:
        detail = settled_status(url)["detail"]
    assert "HTTP 403" in detail
    assert "MEMORYHUB_MODEL_SOURCE" in detail
