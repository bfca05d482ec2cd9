"""Figures as HTML that needs no other file."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import jinja2

from han_model.display.figure import Figure, percent

# Control characters show as nothing, overrides reorder what follows, and UTF-8 has no surrogates.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


@functools.cache
def _templates(*packages: str) -> jinja2.Environment:
    """This package's templates, and those of `packages`. Every value is escaped."""
    loaders = [jinja2.PackageLoader(package) for package in (*packages, "han_model.display")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, count="{:,}".format)
    return environment


def render(template: str, *packages: str, **values: Any) -> str:
    return _UNSHOWABLE.sub("\ufffd", _templates(*packages).get_template(template).render(values))


def page(figures: Sequence[Figure]) -> str:
    return render("explanation.html", figures=figures)
