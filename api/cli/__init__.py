"""The `induct` command. `parser` has its grammar, and `commands` what each command does."""

import io
import sys
from collections.abc import Sequence

from induct.cli.parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 0, 1 after a mistake, or 130 after Ctrl-C."""
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the terminal cannot show must not cost the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Only now, since importing JAX takes a second and `--help` has no need of it.
        from induct.cli import commands

        try:
            commands.dispatch(options)
        except commands.USER_ERRORS as error:
            print(f"induct: {' '.join(str(error).split())}", file=sys.stderr)
            return 1
    except KeyboardInterrupt:
        print("induct: interrupted.", file=sys.stderr)
        return 130
    return 0
