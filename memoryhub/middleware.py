"""Guards and headers for every request, page or API."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from memoryhub import limits
from memoryhub.errors import Invalid, Refusal, TooLarge

Handler = Callable[[HttpRequest], HttpResponse]

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def strict_headers(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        # No cache may outlive a rollback, and Back must show a page as it stands now.
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return middleware


def refuse_unusable(get_response: Handler) -> Handler:
    """Turn away what no view could take, before its body is read."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length = request.headers.get("Content-Length", "")
        if length.isdecimal() and int(length) > limits.UPLOAD_BYTES:
            return refusal_response(
                request, TooLarge(f"An upload can be {limits.UPLOAD_BYTES // limits.MIB} MiB at most.")
            )
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return refusal_response(request, Invalid("The address holds a NUL character."))
        return get_response(request)

    return middleware


def refusal_response(request: HttpRequest, refusal: Refusal, *, back: str = "") -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"error": {"code": refusal.code, "message": refusal.message}}, status=refusal.status)
    return render(request, "refusal.html", {"refusal": refusal, "back": back}, status=refusal.status)
