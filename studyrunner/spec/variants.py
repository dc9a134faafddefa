"""One point of a sweep, and its label."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass
from typing import Generic, TypeVar

from studyrunner.spec.fields import Spec

T = TypeVar("T", bound=Spec)
Coordinates = dict[str, str | int | float]


def shown(value: str | int | float) -> str:
    """A coordinate as text. A number gets six digits, or as many more as tell it from every other number."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:g}" if float(f"{value:g}") == value else repr(float(value))


def label(name: str, coordinates: Coordinates) -> str:
    """A name with its coordinates, as in `small (layers=2)`."""
    point = ", ".join(f"{key}={shown(value)}" for key, value in coordinates.items())
    return f"{name} ({point})" if point and name else name or point


@dataclass(frozen=True)
class Variant(Generic[T]):
    """A model, hypothesis or analysis at one point of its sweep."""

    name: str
    coordinates: Coordinates
    spec: T

    @property
    def label(self) -> str:
        """Its name and coordinates, which tell it from every other variant."""
        return label(self.name, self.coordinates)

    @functools.cached_property
    def settings(self) -> str:
        """The settings that its results depend on, as JSON."""
        return json.dumps(self.spec.settings())
