"""Sites: the places in a model where analyses read and write hidden states."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal, Self

Kind = Literal["stream", "branch", "neurons", "head"]
JOIN = "+"  # between the names of sites that a probe reads together


class Site(str):
    """A site's name, with what an analysis has to know about the place. It is a string, so it serves as a
    key and as a coordinate of results.

    `kind` says where it lies in the computation:

    - `stream`: on the main stream, which carries all that later layers get (a residual stream, a hidden state).
    - `branch`: a layer's output that is added to the stream.
    - `neurons`: inside such a layer.
    - `head`: one attention head's output. Only patching, and an analysis that lists it, goes there.

    `steps` says how it lines up with time: the steps that each of its positions covers. That is 1 for a
    value at every step, the patch size for patches, of which the last ends with the window, and None for
    one value that stands for the whole window.
    """

    kind: Kind
    steps: int | None

    def __new__(cls, name: str, kind: Kind = "stream", steps: int | None = 1) -> Self:
        site = super().__new__(cls, name)
        site.kind, site.steps = kind, steps
        return site

    @classmethod
    def of(cls, name: str) -> Site:
        """The site itself. A plain name stands for a site on the main stream, with a value at every step."""
        return name if isinstance(name, Site) else cls(name)


def matching(patterns: Sequence[str], sites: Sequence[str]) -> list[str]:
    """The sites that the patterns name, in the patterns' order. A `*` stands for any text, as in `*.attn`."""
    found = (site for pattern in patterns for site in sites if site == pattern or fnmatchcase(site, pattern))
    return list(dict.fromkeys(found))


def matching_or_joined(entries: Sequence[str | Sequence[str]], sites: Sequence[str]) -> list[str]:
    """As `matching`, where a list of patterns stands for all of its sites side by side, named as in `a+b`."""
    groups = (
        matching([e], sites) if isinstance(e, str) else [JOIN.join(matching(e, sites))] for e in entries
    )
    return list(dict.fromkeys(site for group in groups for site in group))
