"""Prometheus metrics. A label never holds what a caller wrote, so the series are few."""

import os
from collections.abc import Awaitable
from functools import cache
from time import perf_counter

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # the variable that makes workers count in files
BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

_OWN = CollectorRegistry()
_REQUESTS = Counter("ordrec_requests", "Requests answered.", ["route", "status"], registry=_OWN)
_SECONDS = Histogram(
    "ordrec_request_seconds", "Time to answer.", ["route"], buckets=BUCKETS, registry=_OWN
)
EVENTS = Counter("ordrec_events", "New events stored.", registry=_OWN)
MODEL_REFUSED = Gauge(
    "ordrec_model_refused",
    "1 while the model file cannot be loaded, and an earlier model is served.",
    registry=_OWN,
    multiprocess_mode="mostrecent",
)
STORE_AVAILABLE = Gauge(
    "ordrec_store_available",
    "0 while the store cannot be read.",
    registry=_OWN,
    multiprocess_mode="mostrecent",
)
STORE_AVAILABLE.set(1)  # or the server would not have started


def exposition() -> bytes:
    """The figures of all the workers together."""
    if SHARED_FOLDER not in os.environ:
        return generate_latest(_OWN)
    MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(registry)


@cache
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(route, status), _SECONDS.labels(route)


class Measured:
    """Counts and times each request, by the pattern of its route."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = perf_counter()

        def count_and_send(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path_format", "other")
                requests, seconds = _series(route, message["status"])
                requests.inc()
                seconds.observe(perf_counter() - start)
            return send(message)

        await self.app(scope, receive, count_and_send)
