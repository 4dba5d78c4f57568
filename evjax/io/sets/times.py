"""Reads times as people type them, tells which columns hold them, and refuses spans that cannot be meant."""

import functools
import re

from evjax.errors import UserError

MIN_SPAN = 0.2  # Seconds. A shorter span holds too few frames to show anything happening.
_OVERRUN_SECONDS, _OVERRUN_SHARE = 2.0, 0.05  # A span may end past its video by either, as rounded times do.
DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?"
_TIME = re.compile(rf"(?:(?:(\d+):)?(\d+):)?({DECIMAL})\s*(?:s|secs?|seconds)?", re.IGNORECASE)
_THOUSANDS_AND_DECIMALS = re.compile(r"\d{1,3}([.,\s])\d{3}(?!\1)[.,]\d+")  # 1,234.5 and 1.234,5 are plain enough.
_SOME_TIME = r"\d[\d.,:;]*(?:\s?(?:ms|min|secs?|[hms])(?:\s?\d\d?[ms]){0,2})?"
_TIMES = re.compile(rf"[\[(]?{_SOME_TIME}(?:\s*(?:-+>?|\u2013|to|\s)\s*{_SOME_TIME})?[\])]?", re.IGNORECASE)
_LONGEST_TIMES = 32  # Characters.

# Titles that mean a column of seconds, once any of the fillers around them is taken off.
TIME_COLUMNS = {
    "start": {"start", "begin", "beginning", "from", "onset", "t0", "tstart"},
    "end": {"end", "stop", "finish", "to", "until", "tend"},
    "duration": {"duration", "dur", "length"},
}
_FILLERS = {"t", "time", "timestamp", "s", "sec", "secs", "second", "seconds", "at", "clip", "segment", "event"}
_TIME_WORDS = {"time", "timestamp", "timecode", "tc", "offset", "span", "segment", "range", "interval", "in", "out"}
_TIME_WORDS |= {"t", "t1", "t2", "ms", "sec", "seconds", "minutes", "first", "last", "when", "frame"}
_TIME_WORDS = _TIME_WORDS.union(*TIME_COLUMNS.values())


def _words(title: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z])(?=time|frame)", " ", title)
    return re.findall(r"[^\W_]+", spaced.casefold())


def time_column(title: str) -> str | None:
    """Which of `TIME_COLUMNS` a title means, in seconds.

    >>> [time_column(title) for title in ("Stop (s)", "beginTime", "start_frame")]
    ['end', 'start', None]
    """
    core = " ".join(word for word in _words(title) if word not in _FILLERS)
    return next((name for name, titles in TIME_COLUMNS.items() if core in titles or core[:-1] == name), None)


def suggests_time(title: str) -> bool:
    """Whether a title may be that of a time in some form, such as `start_frame` or `offset (ms)`."""
    words = _words(title)
    return not _TIME_WORDS.isdisjoint(words) and not {"rate", "count", "width", "height"} & set(words)


def looks_like_times(cell: str) -> bool:
    """Whether a cell holds a number, a clock time, or a range of those."""
    return len(cell) <= _LONGEST_TIMES and bool(_TIMES.fullmatch(cell))


@functools.lru_cache(maxsize=4096)  # Long lists repeat their times.
def parse_time(text: str) -> float | None:
    """The seconds that 65.5, 65,5, 1:05.5 or 0:01:05 stands for; None for anything else."""
    if grouped := _THOUSANDS_AND_DECIMALS.fullmatch(text):
        text = text.replace(grouped[1], "")
    match = _TIME.fullmatch(text.replace(",", "."))
    if match is None:
        return None
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    if (match[2] and seconds >= 60) or (match[1] and minutes >= 60):
        return None
    return round(3600 * hours + 60 * minutes + seconds, 9)  # So that 1:05.1 equals 65.1.


def check_span(place: str, start: float, end: float | None, name: str = "", duration: float | None = None) -> None:
    """Refuses a span that is too short or, if the `duration` of its video is given, that lies far outside it."""
    span = f"the span from {start:g} s" + ("" if end is None else f" to {end:g} s")
    if end is not None and end <= start:
        raise UserError(f"{place}: end ({end:g} s) is not after start ({start:g} s)")
    if end is not None and round(end - start, 6) < MIN_SPAN:
        cause = "a spreadsheet may have turned the times into fractions of a day; write seconds" if end < 1 else ""
        raise UserError(f"{place}: {span} is too short to show anything; {cause or f'give it at least {MIN_SPAN} s'}")
    if duration is None:
        return
    latest = duration + max(_OVERRUN_SECONDS, _OVERRUN_SHARE * duration)
    if start >= duration or (end or 0) > latest:
        is_rewritten = start % 60 == (end or 0) % 60 == 0 and (end or start) / 60 <= latest
        cause = "a spreadsheet may have taken minutes:seconds for hours:minutes; " * is_rewritten
        raise UserError(
            f"{place}: {span} lies outside {name}, which ends at {duration:.2f} s; {cause}write seconds from the "
            "start of the file, or leave the end empty"
        )
