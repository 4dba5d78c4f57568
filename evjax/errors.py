"""The errors that users are meant to see. Anything else that is raised is our bug."""

import difflib
import logging
from collections.abc import Iterable
from pathlib import Path

log = logging.getLogger("evjax")


class UserError(Exception):
    """A mistake that the user can mend. The message is one line, naming the file or setting and the cause."""


class UnreadableVideo(UserError):
    """A video that yields no frames."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)  # Kept as `args`, so that the error survives the trip from a worker.
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


def and_more(count: int) -> str:
    """The end of a message that names the first of `count` things."""
    return f" (and {count - 1:,} more)" if count > 1 else ""


def near_match(word: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt word, or nothing when no known word is near."""
    by_folded = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f"; did you mean {by_folded[matches[0]]}?" if matches else ""


class NothingFound(UserError):
    """A feature that has no descriptor in any of a set's videos."""

    def __init__(self, videos: str, feature: str) -> None:
        super().__init__(f"{videos}: the feature {feature} finds nothing in these videos")
        self.videos, self.feature = videos, feature
