"""Validates a request's body or query. An invalid one gets 400, worded as in `firewatchd check`."""

from typing import Any

from aiohttp import web
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from firewatchd.config.error_messages import explain_errors


def parse_body[Model: BaseModel](body: bytes, model: type[Model]) -> Model:
    try:
        data = from_json(body)
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"invalid JSON: {error}") from None
    return _validate(data, model)


def parse_query[Model: BaseModel](request: web.Request, model: type[Model]) -> Model:
    return _validate(dict(request.query), model)


def _validate[Model: BaseModel](data: Any, model: type[Model]) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        keys, message = explain_errors(error, data, model)[0]
    # The message names the last key. Those before it say which zone or mask is meant.
    parent_keys = [key for key in keys if isinstance(key, str)][:-1]
    raise web.HTTPBadRequest(text=": ".join([*parent_keys, message]))
