"""The API's operations on operators and their tokens."""

import msgspec
from flask import request

from mailguard.console.web.api import api
from mailguard.console.web.context import actor, config
from mailguard.services import operators


class IssuedToken(msgspec.Struct):
    id: str
    token: str


class Link(msgspec.Struct):
    url: str


class Mailed(msgspec.Struct):
    address: str


@api.operation("GET /operators")
def list_operators() -> list[operators.NamedOperator]:
    """The operators whom the caller manages, with their tokens' ids."""
    return operators.list_operators(actor())


@api.operation("PUT /operators/{id}", "role", "tenant")
def add_operator(address: str) -> operators.NamedOperator:
    """Add an operator, or give one another role. An operator's id is their mail address."""
    return operators.add(actor(), address, request.args.get("role", ""), request.args.get("tenant"))


@api.operation("DELETE /operators/{id}")
def remove_operator(address: str) -> operators.NamedOperator:
    """Remove an operator. Their sessions, tokens and links end at once, with those that they made."""
    return operators.remove(actor(), address)


@api.operation("POST /operators/{id}/link")
def new_link(address: str) -> Link:
    """A link that signs an operator in to the console, once."""
    return Link(operators.new_link(actor(), address, config().console.url or request.host_url))


@api.operation("POST /operators/{id}/mail")
def mail_link(address: str) -> Mailed:
    """Mail an operator such a link."""
    operators.mail_link(actor(), address)
    return Mailed(address)


@api.operation("POST /operators/{id}/tokens", "name")
def new_token(address: str) -> IssuedToken:
    """A new token for an operator. It cannot be shown again."""
    return IssuedToken(*operators.new_token(actor(), address, request.args.get("name", "")))


@api.operation("DELETE /tokens/{id}")
def revoke_token(token_id: str) -> operators.Token:
    """End a token at once."""
    return operators.revoke_token(actor(), token_id)
