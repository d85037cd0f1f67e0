"""Validates fields against a pydantic model, and raises `InvalidRequestError` if they are wrong.

This module is not public: maskworld's own packages share it, and it may change in any release.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from maskworld import wire
from maskworld.errors import InvalidRequestError

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], fields: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InvalidRequestError(wire.explain(error)) from None
