"""`python -m memoryhub.llm.builtin --port N`"""

import argparse
import logging
import signal

from memoryhub.llm.builtin import MODEL_NAME
from memoryhub.llm.builtin.server import Server


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m memoryhub.llm.builtin",
        description=f"Serve {MODEL_NAME} with OpenAI's chat API, and the models that memory uses.",
    )
    parser.add_argument("--port", type=int, required=True, help="0 picks a free one")
    parser.add_argument("--host", default="127.0.0.1", help="the server has no authentication")
    parser.add_argument("--prepare", action="store_true", help="get the chat model ready now, not at its first use")
    options = parser.parse_args()
    logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
    try:
        server = Server((options.host, options.port))
    except (OSError, OverflowError) as error:
        parser.exit(1, f"Cannot listen on {options.host}:{options.port} ({error}). Choose another port.\n")
    # There is nothing to save, and an orderly exit aborts when it meets a reply in progress.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if options.prepare:
        server.models[MODEL_NAME].status()
    with server:
        print(f"Serving {MODEL_NAME} at {server.url}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
