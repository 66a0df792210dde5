"""Commands that do what an agent does: fetch a skill, and serve MCP."""

from argparse import ArgumentTypeError, Namespace
from importlib.util import find_spec
from pathlib import Path

from memoryhub.client.client import Client
from memoryhub.client.commands.terminal import Commands, Exit, show, version_number, warn


def resolve(client: Client, args: Namespace) -> Exit:
    """Print the instructions that an agent would receive."""
    skill = client.resolve(args.name, args.subject, args.version)
    if skill.stale:
        warn(f"The server is down. This is v{skill.version}, the last version known.")
    return show(args, skill, skill.fill(**dict(args.var)))


def assignment(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not sign:
        raise ArgumentTypeError(f"Write a name and its value, as in customer=Ada, not “{text}”.")
    return name, value


def mcp(client: Client, args: Namespace) -> Exit:
    """Serve published skills and memory to an MCP host, on stdin and stdout."""
    if find_spec("mcp") is None:
        raise ValueError("This needs the client's mcp extra. In a clone: pip install './memoryhub/client[mcp]'")
    from memoryhub.client.mcp_server import serve

    serve(client)
    return Exit.OK


def declare(commands: Commands) -> None:
    command = commands.add(resolve, http_timeout=10)
    command.add_argument("name")
    command.add_argument("--subject", help="your id for the user being served")
    command.add_argument("--version", type=version_number, help="a published or deprecated version")
    command.add_argument("--var", action="append", type=assignment, default=[], metavar="NAME=TEXT", help="a variable")
    command.add_argument("--cache-file", type=Path, help="where to keep the last answer, for an outage")

    command = commands.add(mcp, http_timeout=30, has_json=False)
    command.add_argument("--cache-file", type=Path, help="where reports wait during an outage")
