"""Read OpenTelemetry's ExportTraceServiceRequest, as protobuf or JSON."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from string import hexdigits
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from memoryhub.lib.budgets import budget, keep, refund, spend
from memoryhub.lib.errors import Invalid, located
from memoryhub.lib.files.structured import as_text
from memoryhub.runs.formats.documents import documents
from memoryhub.runs.formats.fields import cleaned, first, listed, mapping, mappings
from memoryhub.runs.formats.traces.conventions import Attributes
from memoryhub.runs.formats.traces.gathering import SavedSpan, Trace, add_span

# Protobuf's wire types.
_VARINT, _SIZED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


@budget()
def read_otlp(data: bytes, *, is_json: bool) -> list[Trace]:
    """Gather the spans of an export request into traces. A bad span is noted in its trace's `faults`."""
    traces: dict[str, Trace] = {}
    for request in (value for _, value in documents(data)) if is_json else [_from_protobuf(data)]:
        if not isinstance(request, dict) or (request and "resourceSpans" not in request):
            raise Invalid("An OTLP request must be an object with `resourceSpans`.")
        add_request(traces, cleaned(request))
        request.clear()
    return list(traces.values())


def add_request(traces: dict[str, Trace], request: dict[str, Any]) -> None:
    """Add each span of a request to the trace that it belongs to."""
    for number, (resource, raw) in enumerate(_spans(request), 1):
        with located(f"Span {number}"):
            trace_id = _id(raw, "traceId", 16)
            trace = traces.setdefault(trace_id, Trace(trace_id))
            try:
                add_span(trace, _span(raw, resource))
            except Invalid as refusal:
                trace.faults.append(keep(f"Span {number}: {refusal.message}"))
        refund()


def _from_protobuf(data: bytes) -> dict[str, Any]:
    try:
        _count_messages(memoryview(data), ExportTraceServiceRequest.DESCRIPTOR)
        return MessageToDict(ExportTraceServiceRequest.FromString(data))
    except (DecodeError, IndexError, RecursionError):
        raise Invalid("This is not an OTLP trace request in protobuf. Send JSON as application/json.") from None


def _count_messages(data: memoryview, kind: Any) -> None:
    """Spend their values before the parser makes them: an empty one takes 2 bytes to send, and hundreds to hold."""
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        size = _FIXED_SIZES.get(tag & 7, 0)
        if tag & 7 in (_VARINT, _SIZED):
            number, at = _varint(data, at)
            size = number if tag & 7 == _SIZED else 0
        spend(1)
        if size and (known := kind.fields_by_number.get(tag >> 3)) and known.message_type:
            _count_messages(data[at : at + size], known.message_type)
        at += size


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    number = 0
    for place in range(10):
        number |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            return number, at + place + 1
    raise DecodeError


def _spans(request: dict[str, Any]) -> Iterator[tuple[Attributes, dict[str, Any]]]:
    # Grafana Tempo saves them under the names that early releases of OTLP had.
    for group in mappings(first(request, "resourceSpans", "batches"), "resourceSpans"):
        resource = _attributes(mapping(group.get("resource"), "resource").get("attributes"))
        for scope in mappings(first(group, "scopeSpans", "instrumentationLibrarySpans"), "scopeSpans"):
            for span in mappings(scope.get("spans"), "spans"):
                yield resource, span


def _span(raw: dict[str, Any], resource: Attributes) -> SavedSpan:
    status = mapping(raw.get("status"), "status")
    return SavedSpan(
        id=_id(raw, "spanId", 8),
        parent=_id(raw, "parentSpanId", 8) if raw.get("parentSpanId") else "",
        name=as_text(raw.get("name")),
        start=_microseconds(raw, "startTimeUnixNano"),
        end=_microseconds(raw, "endTimeUnixNano"),
        attributes=resource | _attributes(raw.get("attributes")),
        events=[
            (as_text(event.get("name")), _attributes(event.get("attributes")))
            for event in mappings(raw.get("events"), "events")
        ],
        failed=status.get("code") in (2, "STATUS_CODE_ERROR"),
        cause=status.get("message"),
    )


def _id(span: dict[str, Any], name: str, size: int) -> str:
    """OTLP writes ids in hex, but protobuf's own mapping to JSON writes base64. Tempo drops leading zeros."""
    written = as_text(span.get(name))
    if len(written) >= size and not written.strip(hexdigits):
        written = written.zfill(2 * size)
    with suppress(ValueError):
        decoded = bytes.fromhex(written) if len(written) == 2 * size else base64.b64decode(written, validate=True)
        if len(decoded) == size:
            return decoded.hex()
    raise Invalid(f"`{name}` must be {2 * size} hexadecimal digits.")


def _microseconds(span: dict[str, Any], name: str) -> int:
    with suppress(ValueError, TypeError):
        if 0 <= (nanoseconds := int(span.get(name) or 0)) < 2**64:
            return nanoseconds // 1000
    raise Invalid(f"`{name}` must be nanoseconds since 1970.")


def _attributes(pairs: object) -> Attributes:
    return {as_text(pair.get("key")): _value(pair.get("value")) for pair in mappings(pairs, "attributes")}


def _value(raw: object) -> Any:
    match raw:
        case {"arrayValue": dict(array)}:
            return [_value(item) for item in listed(array.get("values"))]
        case {"kvlistValue": dict(pairs)}:
            return _attributes(pairs.get("values"))
        case {"intValue": str(digits)} if digits.removeprefix("-").isdecimal() and len(digits) <= 20:
            return int(digits)
        case {"stringValue": value} | {"boolValue": value} | {"intValue": value} | {"doubleValue": value}:
            return value
    return None
