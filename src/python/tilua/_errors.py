"""Which of Python's exceptions carries each of the engine's messages."""

import re

_KINDS: list[tuple[str, type[Exception]]] = [
    (r"out of (host )?memory", MemoryError),
    (r"\(CUDA error \d+\)", RuntimeError),
    (r"^log: ", OSError),
    (
        r"unknown option|expected a (function|list|table)|must be a (?!whole|number (from|of|within))[\w ]+, got",
        TypeError,
    ),
]


def error_for(message: str) -> Exception:
    """A ValueError, unless the message is about a type, or about something that is no mistake of the caller's."""
    kind = next((kind for pattern, kind in _KINDS if re.search(pattern, message)), ValueError)
    return kind(message)
