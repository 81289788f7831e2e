"""The way from a sound request for a list straight to its route.

FastAPI's routing, dependencies and reading of the body take about as long as the list. It still
describes these routes, and gets every request that is not sound, so that it words each mistake.
"""

from collections.abc import Collection

from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.types import Receive, Scope, Send

from ordrec_cli.errors import OrdrecError
from ordrec_cli.server.guard import BODY
from ordrec_cli.server.replies import refusal


class Shortcut:
    """Each of the `paths` has a coroutine whose one argument is `body`, and returns a Response."""

    def __init__(self, app: FastAPI, paths: Collection[str]) -> None:
        self.app = app
        self.routes = {
            (method, route.path): (route, route.endpoint.__annotations__["body"])
            for route in app.routes
            if isinstance(route, APIRoute) and route.path in paths
            for method in route.methods or ()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (found := self.routes.get((scope.get("method", ""), scope.get("path", "")))):
            return await self.app(scope, receive, send)
        route, schema = found
        try:
            body = schema.model_validate(from_json(scope[BODY]))  # in two steps, as FastAPI does
        except ValueError:
            return await self.app(scope, receive, send)
        scope["route"] = route  # for the metrics
        try:
            response = await route.endpoint(body)
        except OrdrecError as error:
            response = await refusal(Request(scope), error)
        except Exception:
            await PlainTextResponse("Internal Server Error", 500)(scope, receive, send)
            raise
        await response(scope, receive, send)
        return None
