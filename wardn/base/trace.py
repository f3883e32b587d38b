"""What the environment says of tracing. A hook imports this, so it must stay light."""

import os

VARIABLES = (
    *("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"),
    *("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_PROTOCOL"),
)


def is_wanted() -> bool:
    return any(map(os.environ.get, VARIABLES[:2])) and os.environ.get("OTEL_TRACES_EXPORTER") != "none"


def inherited() -> "dict[str, str]":
    """The trace context that the program which started this one passed on."""
    return {name.lower(): os.environ[name] for name in ("TRACEPARENT", "TRACESTATE") if name in os.environ}
