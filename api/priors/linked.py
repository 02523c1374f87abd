"""The value prior and the link of a declaration, as the models that Methods 2 and 3 take."""

from dataclasses import replace
from typing import Any

from induct.models.linked import Linked
from induct.priors.declaration import Frame
from induct.priors.links import AlphaLink, ModelLink, SomeLink
from induct.priors.values import build_value


def build_linked(value: Any, link: Any, frame: Frame) -> Linked:
    if link is None:
        link = AlphaLink()
    elif not isinstance(link, SomeLink):
        link = ModelLink(link)
    return replace(link.build(frame), value=build_value(value, frame))
