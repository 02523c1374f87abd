"""Lets a page link to a file outside docs/, which GitHub can show but the built site does not hold."""

import re

OUTSIDE_LINK = re.compile(r"\[([^\]]+)\]\(\.\./([^)]+)\)")


def on_page_markdown(markdown: str, **context: object) -> str:
    """Replace each such link by its text and the file's path in the repository."""

    def as_path(link: re.Match[str]) -> str:
        text, path = link.groups()
        return f"`{path}`" if text.strip("`") == path else f"{text} (`{path}`)"

    return OUTSIDE_LINK.sub(as_path, markdown)
