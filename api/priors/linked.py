"""The value prior and the link of a declaration, as the models that Methods 2 and 3 take."""

from dataclasses import replace
from typing import Any

from induct.models.linked import Linked
from induct.models.value_priors import UserModel
from induct.priors.declaration import Declaration, Frame
from induct.priors.links import AlphaLink, ModelLink


def build_linked(value: Any, link: Any, frame: Frame) -> Linked:
    """Each is None, a declaration or a NumPyro function."""
    if not isinstance(link, Declaration):
        link = AlphaLink() if link is None else ModelLink(link)
    if value is not None:
        value = value.build(frame) if isinstance(value, Declaration) else UserModel(value)
    return replace(link.build(frame), value=value)  # type: ignore[no-any-return]
