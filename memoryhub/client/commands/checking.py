"""Commands for a pre-commit hook and a pull request's job."""

from argparse import Namespace
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from memoryhub.client.checking import github, reports
from memoryhub.client.checking.outcomes import Checked
from memoryhub.client.client import Client
from memoryhub.client.commands.terminal import Commands, Exit, say, show
from memoryhub.client.folders import sync

# The gravest first.
_EXITS = {"error": Exit.ERROR, "failed": Exit.REJECTED, "timed out": Exit.TIMED_OUT, "incomplete": Exit.INCOMPLETE}
_REPORTS = {"markdown": reports.markdown, "junit": reports.junit, "sarif": reports.sarif}


def lint(_: None, args: Namespace) -> Exit:
    """Find load errors, secrets and security findings, with no server. Exits with 1 on an error."""
    _require_extra()
    from memoryhub.client.checking import linting

    skills = sync.skills_to_push(args.folder.resolve())
    return _report((linting.lint(name, folder) for name, folder in skills.items()), args)


def check(client: Client, args: Namespace) -> Exit:
    """Lint, push and try the skills that changed, as one. Exits as `evaluate` does, with the gravest code."""
    _require_extra()
    from memoryhub.client.checking import checks

    options = checks.Options(args.base, args.branch, args.submit, args.endpoint, args.timeout, args.separately)
    return _report(checks.check(client, args.folder.resolve(), options), args)


def comment(_: None, args: Namespace) -> Exit:
    """Post a check's Markdown on a GitHub pull request, or update the comment that is there."""
    url = github.comment(args.file.read_text("utf-8"), pull_request=args.pull_request, key=args.key)
    return show(args, {"url": url}, url)


def _require_extra() -> None:
    if not all(map(find_spec, ("ahocorasick_rs", "chardet", "rapidfuzz", "yaml"))):
        raise ValueError("This needs the client's check extra. In a clone: pip install './memoryhub/client[check]'")


def _report(outcomes: Iterable[Checked], args: Namespace) -> Exit:
    results = []
    for each in outcomes:
        results.append(each)
        if not args.json:
            say("\n".join(reports.lines(each)))
    for name, write in _REPORTS.items():
        if file := getattr(args, name):
            file.write_text(write(results), "utf-8")
    show(args, results)
    return next((code for result, code in _EXITS.items() if any(each.result == result for each in results)), Exit.OK)


def declare(commands: Commands) -> None:
    checking = commands.add(check)
    for command in (checking, commands.add(lint, needs_server=False)):
        command.add_argument("folder", nargs="?", type=Path, default=Path(), help="one skill, or a folder of them")
        for name in _REPORTS:
            command.add_argument(f"--{name}", type=Path, metavar="FILE", help="also write the report in this format")
    checking.add_argument("--submit", action="store_true", help="evaluate for review, which uses the holdout")
    checking.add_argument("--separately", action="store_true", help="make no release: each skill goes its own way")
    checking.add_argument("--base", default="", help="check only what changed since the branch left this commit")
    checking.add_argument("--branch", help="default: the one that is checked out, or that CI is building")
    checking.add_argument("--endpoint", help="default: the project's")
    checking.add_argument("--timeout", type=float, default=3600, help="seconds to wait for each (default: 3600)")

    command = commands.add(comment, needs_server=False)
    command.add_argument("file", type=Path)
    command.add_argument("pull_request", type=int, help="its number")
    command.add_argument("--key", default="", help="to keep a comment each for several checks")
