"""One conversation's part of the report, as the data that report.js reads."""

from dataclasses import dataclass, field
from typing import Any

from haymow._comparison._recording import Measured, Recording
from haymow._comparison._replay import Request
from haymow._transcripts import align, describe

_ADDED = -1


@dataclass
class _Track:
    """One policy's requests so far."""

    requests: list[dict[str, Any]] = field(default_factory=list)
    view: list[Measured] = field(default_factory=list)
    origins: list[int] = field(default_factory=list)
    """For each message of the last view, the place in the history that it came from."""
    pushed: int = 0


class Page:
    """Stores each distinct message once, and each view as its difference from the last view."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._numbers: dict[Measured, int] = {}
        self._history = list(map(self._number, recording.history))
        self._recorded = set(recording.history)
        self._tracks: list[_Track] = []

    def add(self, policy: int, request: Request) -> None:
        if policy == len(self._tracks):
            self._tracks.append(_Track())
        track = self._tracks[policy]
        origins = self._trace(track, request)
        same = _same_opening(track, request.view, origins)
        entry = {
            "tokens": request.tokens,
            "cached": request.cached,
            "same": same,
            "runs": self._runs(request.view[same:], origins[same:]),
            "lacking": self._last_seen(request),
            "taskLost": not request.has_task,
            "repaired": request.was_repaired,
        }
        track.requests.append({key: value for key, value in entry.items() if value})
        track.view, track.origins, track.pushed = [*request.view], origins, request.call.start

    def data(self) -> dict[str, Any]:
        return {
            "messages": [
                [it.message.role, it.tokens, "\n".join(describe(it.message))]
                for it in self._numbers
            ],
            "history": self._history,
            "calls": [[call.start, call.end] for call in self._recording.calls],
            "policies": [track.requests for track in self._tracks],
        }

    def _number(self, message: Measured) -> int:
        return self._numbers.setdefault(message, len(self._numbers))

    def _last_seen(self, request: Request) -> list[tuple[str, int]]:
        """Each name and line that the request lacks, with the last message that had it."""
        lacking = {*request.lacking_names, *request.lacking_lines}
        found: list[tuple[str, int]] = []
        for at in reversed(range(request.call.start)):
            if not lacking:
                break
            message = self._recording.history[at]
            here = (lacking & message.names) | (lacking & message.lines)
            found += [(text, at) for text in sorted(here)]
            lacking -= here
        return found

    def _trace(self, track: _Track, request: Request) -> list[int]:
        """Return each message's place in the history, by aligning this view with the last one."""
        history, start = self._recording.history, request.call.start
        offered = track.view + history[track.pushed : start]
        places = [*track.origins, *range(track.pushed, start)]
        if request.view == offered:
            return places
        origins = [_ADDED] * len(request.view)
        for i, j in align(offered, request.view):
            origins[j] = places[i]
        # A policy may bring back what it had dropped, or move a message.
        for j, message in enumerate(request.view):
            if origins[j] == _ADDED and message in self._recorded:
                earlier = (at for at in reversed(range(start)) if history[at] is message)
                origins[j] = next(earlier, _ADDED)
        return origins

    def _runs(self, view: list[Measured], origins: list[int]) -> list[list[int]]:
        """[origin, length] for messages as recorded, or [origin, 1, number] for any other."""
        runs: list[list[int]] = []
        for message, origin in zip(view, origins, strict=True):
            if origin == _ADDED or self._recording.history[origin] is not message:
                runs.append([origin, 1, self._number(message)])
            elif runs and len(runs[-1]) == 2 and sum(runs[-1]) == origin:
                runs[-1][1] += 1
            else:
                runs.append([origin, 1])
        return runs


def _same_opening(track: _Track, view: list[Measured], origins: list[int]) -> int:
    kept = len(track.view)
    if view[:kept] == track.view and origins[:kept] == track.origins:
        return kept
    same = 0
    for before, now, was_at, is_at in zip(track.view, view, track.origins, origins, strict=False):
        if before is not now or was_at != is_at:
            break
        same += 1
    return same
