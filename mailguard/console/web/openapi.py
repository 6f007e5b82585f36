"""Registers the API's operations, and describes them from their own code."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_type_hints

import msgspec
from flask import Blueprint, Response

from mailguard import __version__
from mailguard.console.web.context import MOST_DAYS, MOST_ROWS
from mailguard.services.actor import RIGHTS
from mailguard.services.history import CHOICES

View = Callable[..., object]


class Failure(msgspec.Struct):
    """400: bad request. 401: no or wrong token. 403: not for this role or tenant. 404: no such id.
    409: not possible as it is. 413: too large. 415: not a plain body. 429: too many wrong tokens.
    502: the next hop did not take it. 503: the store cannot be used."""

    error: str


_TEXT: Mapping[str, object] = {"type": "string"}
_ID = {"type": "string", "pattern": "^[^/]+$"}
FLAG: Mapping[str, object] = {"type": "boolean"}
DATE: Mapping[str, object] = {"type": "string", "format": "date"}
MAIL = "message/rfc822"


class Parameter(NamedTuple):
    """In the query."""

    name: str
    meaning: str
    schema: Mapping[str, object] = _TEXT
    is_required: bool = False


_COMMON = [
    Parameter("label", "What the message really is.", {"enum": ["spam", "ham"]}, is_required=True),
    Parameter("user", "For this person: their own lessons, lists and settings instead of the site's."),
    Parameter("q", "Words that must all be in the ids, client, addresses or subject."),
    Parameter("recipient", "Only for this person, by any of their addresses, or for this @domain."),
    Parameter("verdict", "Only this verdict.", {"enum": CHOICES["verdict"]}),
    Parameter("status", "Only this fate.", {"enum": CHOICES["status"]}),
    Parameter("disagree", "Only observed mail that just one of the two filters called spam.", FLAG),
    Parameter("days", "How far back to look.", {"type": "integer", "minimum": 1, "maximum": MOST_DAYS}),
    Parameter("domain", "Only this one of your domains."),
    Parameter("role", "What the operator may do.", {"enum": list(RIGHTS)}, is_required=True),
    Parameter("tenant", "Only for this tenant."),
    Parameter("name", "What the token is for."),
    Parameter("dry_run", "Only say what would be done.", FLAG),
    Parameter("before", "For the next page: the last id of this one."),
    Parameter("limit", "How many.", {"type": "integer", "minimum": 1, "maximum": MOST_ROWS, "default": 50}),
]
_BY_NAME = {parameter.name: parameter for parameter in _COMMON}


class _Operation(NamedTuple):
    method: str
    path: str
    parameters: list[Parameter]
    body: str
    view: View


class Api:
    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._operations: list[_Operation] = []

    def operation(self, route: str, *parameters: str | Parameter, body: str = "") -> Callable[[View], View]:
        """`route` is like `GET /things/{id}`. The view's docstring and return type are its description.

        A common parameter is given by its name. `body` is the media type of the request's, if it has one.
        """
        method, path = route.split()
        taken = [_BY_NAME[named] if isinstance(named, str) else named for named in parameters]

        def register(view: View) -> View:
            @functools.wraps(view)
            def answer(**arguments: str) -> Response:
                return Response(msgspec.json.encode(view(*arguments.values())), mimetype="application/json")

            self._blueprint.add_url_rule(path.replace("{id}", "<id>"), view_func=answer, methods=[method])
            self._operations.append(_Operation(method.lower(), path, taken, body, view))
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
        {"name": name, "in": "query", "required": is_required, "description": meaning, "schema": schema}
        for name, meaning, schema, is_required in operation.parameters
    ]
    if "{id}" in operation.path:
        parameters.append({"name": "id", "in": "path", "required": True, "schema": _ID})
    described: dict[str, object] = {
        "operationId": operation.view.__name__,
        "summary": inspect.getdoc(operation.view),
        "parameters": parameters,
        "responses": {
            status: {"description": meaning, "content": {"application/json": {"schema": schema}}}
            for status, meaning, schema in (("200", "Done.", result), ("default", "Not done.", failure))
        },
    }
    if operation.body:
        described["requestBody"] = {"required": True, "content": {operation.body: {"schema": _TEXT}}}
    return described
