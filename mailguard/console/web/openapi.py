"""Registers the API's operations, and describes them from their own code."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, get_type_hints

import msgspec
from flask import Blueprint, Response

from mailguard import __version__
from mailguard.console.web.context import MOST_ROWS
from mailguard.services.actor import RIGHTS
from mailguard.services.history import CHOICES

View = Callable[..., object]


class Failure(msgspec.Struct):
    """400: bad request. 401: no or wrong secret. 404: no such id. 409: not possible as it is. 413: too large.
    429: too many wrong secrets. 502: the next hop did not take a release. 503: the store cannot be used."""

    error: str


_TEXT: dict[str, object] = {"type": "string"}
_PARAMETERS: dict[str, tuple[str, dict[str, object]]] = {
    "label": ("What the message really is.", {"enum": ["spam", "ham"]}),
    "user": ("Use this person's own lessons and settings instead of the site's.", _TEXT),
    "q": ("Words that must all be in the ids, client, addresses or subject.", _TEXT),
    "recipient": ("Only for this person, by any of their addresses, or for this @domain.", _TEXT),
    "verdict": ("Only this verdict.", {"enum": CHOICES["verdict"]}),
    "status": ("Only this fate.", {"enum": CHOICES["status"]}),
    "disagree": ("Only observed mail that just one of the two filters called spam.", {"type": "boolean"}),
    "days": ("How far back to look.", {"type": "integer", "minimum": 1}),
    "domain": ("Only this one of your domains.", _TEXT),
    "role": ("What the operator may do.", {"enum": list(RIGHTS)}),
    "tenant": ("Only for this tenant.", _TEXT),
    "name": ("What the token is for.", _TEXT),
    "dry_run": ("Only say what would be done.", {"type": "boolean"}),
    "before": ("For the next page: the last id of this one.", _TEXT),
    "limit": ("How many.", {"type": "integer", "minimum": 1, "maximum": MOST_ROWS, "default": 50}),
}


class _Operation(NamedTuple):
    method: str
    path: str
    parameters: tuple[str, ...]
    takes_mail: bool
    view: View


class Api:
    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._operations: list[_Operation] = []

    def operation(self, route: str, *parameters: str, takes_mail: bool = False) -> Callable[[View], View]:
        """`route` is like `GET /things/{id}`. The view's docstring and return type are its description."""
        method, path = route.split()

        def register(view: View) -> View:
            @functools.wraps(view)
            def answer(**arguments: str) -> Response:
                return Response(msgspec.json.encode(view(*arguments.values())), mimetype="application/json")

            self._blueprint.add_url_rule(path.replace("{id}", "<id>"), view_func=answer, methods=[method])
            self._operations.append(_Operation(method.lower(), path, parameters, takes_mail, view))
            return view

        return register

    def description(self) -> dict[str, Any]:
        results = [get_type_hints(operation.view)["return"] for operation in self._operations]
        (failure, *schemas), components = msgspec.json.schema_components(
            [Failure, *results], ref_template="#/components/schemas/{name}"
        )
        paths: dict[str, dict[str, object]] = {}
        for operation, schema in zip(self._operations, schemas, strict=True):
            paths.setdefault(operation.path, {})[operation.method] = _describe(operation, schema, failure)
        return {
            "openapi": "3.1.0",
            "info": {"title": "mailguard", "version": __version__},
            "servers": [{"url": self._blueprint.url_prefix}],
            "security": [{"secret": []}],
            "paths": paths,
            "components": {
                "schemas": components,
                "securitySchemes": {"secret": {"type": "http", "scheme": "bearer"}},
            },
        }


def _describe(operation: _Operation, result: object, failure: object) -> dict[str, object]:
    parameters: list[object] = [
        {
            "name": name,
            "in": "query",
            "required": name in ("label", "role"),
            "description": meaning,
            "schema": schema,
        }
        for name, (meaning, schema) in _PARAMETERS.items()
        if name in operation.parameters
    ]
    if "{id}" in operation.path:
        parameters.append({"name": "id", "in": "path", "required": True, "schema": _TEXT})
    described: dict[str, object] = {
        "operationId": operation.view.__name__,
        "summary": inspect.getdoc(operation.view),
        "parameters": parameters,
        "responses": {
            status: {"description": meaning, "content": {"application/json": {"schema": schema}}}
            for status, meaning, schema in (("200", "Done.", result), ("default", "Not done.", failure))
        },
    }
    if operation.takes_mail:
        described["requestBody"] = {"required": True, "content": {"message/rfc822": {}}}
    return described
