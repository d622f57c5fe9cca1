"""When to try again after another process has written to, pruned or deleted a log."""

import asyncio
import random

from ..errors import ConflictError, DeletedError, MovedError, NotFoundError, TrimmedError
from ..stream_ref import StreamRef

_TRIES = 40
_FIRST_PAUSE_SECONDS = 0.001
_LONGEST_PAUSE_SECONDS = 1


class Race:
    """The tries of one call."""

    def __init__(self, stream: StreamRef) -> None:
        self._stream = stream
        self._losses = 0
        self._floor: int | None = None

    async def lost(self, error: BaseException) -> None:
        """Returns when it is time to start over, or raises if that would not help."""
        if not isinstance(error, MovedError | TrimmedError | DeletedError | NotFoundError):
            raise error
        if isinstance(error, TrimmedError):
            if error.floor == self._floor:
                error.add_note("A trim or an age limit took records that a checkpoint needs.")
                raise error
            self._floor = error.floor
        self._losses += 1
        if self._losses == _TRIES:
            raise ConflictError(f"others changed {self._stream} first, {_TRIES} times") from error
        if self._losses > 1:
            longest = min(_FIRST_PAUSE_SECONDS * 2**self._losses, _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(random.uniform(0, longest))
