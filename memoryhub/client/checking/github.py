"""Keep one comment on a GitHub pull request up to date."""

import os
from itertools import count

import httpx2

from memoryhub.client.errors import MemoryHubError

PAGE_SIZE = 100


def comment(text: str, *, pull_request: int, key: str) -> str:
    """Post the text, or put it in place of our earlier comment with this key. Returns the comment's address."""
    token, repository = os.environ.get("GITHUB_TOKEN"), os.environ.get("GITHUB_REPOSITORY")
    if not (token and repository):
        raise MemoryHubError("Set GITHUB_TOKEN, and GITHUB_REPOSITORY to a name such as owner/repository.")
    headers = {"Authorization": f"Bearer {token.strip()}", "Accept": "application/vnd.github+json"}
    api = os.environ.get("GITHUB_API_URL", "https://api.github.com")
    mark, issues = f"<!-- memoryhub {key.encode().hex()} -->\n", f"/repos/{repository}/issues"
    try:
        with httpx2.Client(
            base_url=api, headers=headers | {"X-GitHub-Api-Version": "2022-11-28"}, timeout=30
        ) as github:
            comments = f"{issues}/{pull_request}/comments"
            earlier = _ours(github, comments, mark)
            method, path = ("PATCH", f"{issues}/comments/{earlier}") if earlier else ("POST", comments)
            return str(github.request(method, path, json={"body": mark + text}).raise_for_status().json()["html_url"])
    except httpx2.HTTPStatusError as error:
        status = error.response.status_code
        raise MemoryHubError(
            f"GitHub answered {status}. The job needs the permission `pull-requests: write`."
        ) from None
    except httpx2.RequestError as error:
        raise MemoryHubError(f"No answer from {api} ({type(error).__name__}).") from None


def _ours(github: httpx2.Client, comments: str, mark: str) -> int | None:
    """Anyone can write a comment with our mark, and could then edit what we put in it. So its author counts too."""
    # A workflow's own token may not ask who it is.
    me = reply.json()["login"] if (reply := github.get("/user")).is_success else None
    for page in count(1):
        found = github.get(comments, params={"per_page": PAGE_SIZE, "page": page}).raise_for_status().json()
        for each in found:
            user = each["user"] or {}
            if each["body"].startswith(mark) and (user.get("login") == me if me else user.get("type") == "Bot"):
                return int(each["id"])
        if len(found) < PAGE_SIZE:
            break
    return None
