"""The value prior and the link of a declaration, as the models that Methods 2 and 3 take."""

from typing import Any

from induct.priors.declaration import Frame


def build_linked(value: Any, link: Any, frame: Frame) -> Any:
    return None
