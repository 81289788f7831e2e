"""The routes.

Lists are made on the event loop, since handing one to a thread costs about as much as making it.
A route that waits for the disk or reads every id is a plain function, which gets a thread.
"""

import asyncio
from collections.abc import Callable
from importlib.resources import files
from typing import Annotated, Any

from fastapi import FastAPI, Path, Query, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import ASGIApp, Lifespan

from ordrec_cli import __version__
from ordrec_cli.api.live import Live
from ordrec_cli.errors import OrdrecError
from ordrec_cli.server import browsing, metrics, schema
from ordrec_cli.server.batches import Batches
from ordrec_cli.server.guard import Guard
from ordrec_cli.server.limits import MAX_ID_LENGTH
from ordrec_cli.server.replies import collected_warnings, refusal, reply, rows
from ordrec_cli.server.shortcut import Shortcut
from ordrec_cli.serving.columns import Columns
from ordrec_cli.system import late

PathId = Annotated[str, Path(min_length=1, max_length=MAX_ID_LENGTH, pattern=schema.NO_NUL)]
Words = Annotated[str, Query(max_length=MAX_ID_LENGTH)]
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schema.Mistake, "description": "A mistake in the request."},
    503: {"model": schema.Mistake, "description": "The store cannot be reached, or is full."},
}
PAGE = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}


def make_app(live: Live, key: str | None, lifespan: Lifespan[FastAPI] | None = None) -> ASGIApp:
    late.import_all()  # or the first requests would wait for them
    app = FastAPI(
        title="ordrec",
        version=__version__,
        docs_url=None,  # these pages load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        responses=REFUSALS,
        exception_handlers={OrdrecError: refusal, RequestValidationError: refusal},
        generate_unique_id_function=lambda route: route.name,
        lifespan=lifespan,
    )
    _add_answers(app, live)
    _add_writes(app, live)
    _add_operations(app, live)
    _add_page(app, live)
    if key is not None:
        described = app.openapi()  # which FastAPI keeps
        described["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        described["security"] = [{"key": []}]
        described["paths"]["/healthz"]["get"]["security"] = []
    return metrics.Measured(Guard(Shortcut(app, ("/v1/recommend", "/v1/similar")), key))


def _add_answers(app: FastAPI, live: Live) -> None:
    batches = Batches(live)

    async def answer(method: Callable[..., Columns], given: dict[str, Any]) -> Columns:
        if live.about()["store_available"]:
            return method(**given)
        # One request now and then waits for a lost store, and must not hold up the others.
        # Writes that wait for it may have taken all of FastAPI's threads, so these are asyncio's.
        return await asyncio.to_thread(method, **given)

    @app.post("/v1/recommend", response_model=schema.Recommended)
    async def recommend(body: schema.Recommend) -> Response:
        """The best items for a user, for a visitor's history, or for both together."""
        about, given, items = live.about(), body.given(), None
        if "user" in given and "history" not in given and about["store_available"]:
            items = await batches.rows(**given)
        with collected_warnings() as warnings:
            items = items or rows(await answer(live.recommend, given))
        model = {fact: about[fact] for fact in ("name", "trained", "updated")}
        return reply({"items": items, "model": model, "warnings": warnings})

    @app.post("/v1/similar", response_model=schema.Items)
    async def similar(body: schema.Similar) -> Response:
        """The items most like this one. In each row, `item` and `title` are the similar item's."""
        with collected_warnings() as warnings:
            found = await answer(live.similar, body.given())
        # The later column wins, and those of the item that was asked about come first.
        listed = {name.removeprefix("similar_"): column for name, column in found.items()}
        return reply({"items": rows(listed), "warnings": warnings})

    @app.post("/v1/predict", response_model=schema.Predictions)
    def predict(body: schema.Pairs) -> Response:
        """Each pair's rating, and the probability of every level."""
        users, items = [pair.user for pair in body.pairs], [pair.item for pair in body.pairs]
        with collected_warnings() as warnings:
            return reply({"predictions": rows(live.predict(users, items)), "warnings": warnings})


def _add_writes(app: FastAPI, live: Live) -> None:
    @app.post("/v1/events")
    def add_events(body: schema.Events) -> schema.Stored:
        """Store all of these events or none. The reply comes once they are on disk."""
        with collected_warnings() as warnings:
            stored = live.add_events([event.given() for event in body.events])
        metrics.EVENTS.inc(stored)
        return schema.Stored(stored=stored, warnings=warnings)

    @app.patch("/v1/items/{id:path}")
    def change_item(id: PathId, attributes: schema.Attributes) -> schema.Done:
        """Set attributes, such as stock or price. They count from the next request."""
        live.change_item(id, attributes)
        return schema.Done()

    @app.delete("/v1/users/{id:path}")
    def forget_user(id: PathId) -> schema.Done:
        """The user is a stranger from now on, and leaves the model at the next update."""
        live.forget(id)
        return schema.Done()


def _add_operations(app: FastAPI, live: Live) -> None:
    @app.get("/healthz", response_model=schema.Done)
    async def health() -> Response:
        """Answers while lists can be made. It needs no key, and so says nothing else."""
        return reply({"status": "ok"})

    @app.get("/v1/model")
    def model() -> dict[str, Any]:
        """The model's training date, sizes and levels, and why a replacement was not taken."""
        return live.about()

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def prometheus_metrics() -> Response:
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


def _add_page(app: FastAPI, live: Live) -> None:
    @app.get("/v1/search")
    def search(q: Words = "") -> dict[str, Any]:
        """A few of the model's users whose id holds this text, and items whose id or title does."""
        return {
            "users": browsing.matching_users(live, q),
            "items": browsing.matching_items(live.model, q),
        }

    @app.post("/v1/scale")
    def scale(body: schema.Person) -> Response:
        """The user's own `scale` beside the typical one, or null if the model learns none."""
        with collected_warnings():
            own = live.for_user(body.user, body.given().get("history"))
            return reply({"scale": browsing.scale_of(own, live.model, body.user)})

    for path, (name, kind) in PAGE.items():
        app.get(path, include_in_schema=False)(_file(name, kind))


def _file(name: str, kind: str) -> Callable[[], Response]:
    content = files(__package__).joinpath("page", name).read_bytes()
    return lambda: Response(content, media_type=kind)
