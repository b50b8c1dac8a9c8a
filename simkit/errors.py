"""The error and warning types, and the notation for options in their messages.

A message names an option as a Python keyword argument in backticks: `min_depth=`, `beads=100` or
`extend=True`. The command line prints these as --min-depth, --beads 100 and --extend.
"""

import re

_KEYWORD_PATTERN = re.compile(r"`([a-z][a-z0-9_]*)=([^`]*)`")


class SimkitError(Exception):
    """Invalid input, or a job that cannot finish. The message names the cause."""


class SimkitWarning(UserWarning):
    """Part of the input was skipped or an assumption was made; the result is otherwise valid."""


def convert_keywords_to_flags(message: str) -> str:
    """Rewrite each `keyword=value` in `message` as the command-line flag of the same name."""

    def format_flag(match: re.Match[str]) -> str:
        name, value = match[1].replace("_", "-"), match[2]
        if value == "False":
            return f"--no-{name}"
        return f"--{name}" if value in ("", "True") else f"--{name} {value}"

    return _KEYWORD_PATTERN.sub(format_flag, message)
