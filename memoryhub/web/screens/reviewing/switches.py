"""How a person likes to read outputs and diffs, remembered for as long as they are signed in."""

from django.http import HttpRequest


def wants_raw_text(request: HttpRequest) -> bool:
    return _remembered(request, "text", ("rendered", "raw")) == "raw"


def wants_split_diff(request: HttpRequest) -> bool:
    return _remembered(request, "diff", ("unified", "split")) == "split"


def _remembered(request: HttpRequest, name: str, choices: tuple[str, ...]) -> str:
    """The choice in the address, or else the one that was last there, or else the first."""
    if (chosen := request.GET.get(name)) in choices:
        request.session[f"switch.{name}"] = chosen
    return str(request.session.get(f"switch.{name}", choices[0]))
