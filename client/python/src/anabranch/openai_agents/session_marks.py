"""Finds out which items of an interrupted add have reached a session that is not ours.

Such a session takes no key by which it could tell a repeat. So a mark of its history's end is
stored before each add, and a retry looks for the add's items after that mark.
"""

import hashlib
import json
from collections.abc import Sequence

MARK_ITEMS = 32
"""A mark is ambiguous only in a history that has repeated itself for this many items."""


def digests(items: Sequence[object]) -> list[str]:
    """A mark holds no text, because the session may be encrypted and the job's stream is not."""
    forms = (json.dumps(item, sort_keys=True, default=str) for item in items)
    return [hashlib.sha256(form.encode()).hexdigest()[:16] for form in forms]


def count_landed(items: list[str], mark: list[str], history: list[str]) -> int:
    """How many of the first items need not be added again. All three arguments are digests.

    Other writers may have added items in between, and the session may have left some out.
    """
    since, landed = history[_end_of(mark, history) :], 0
    for count, item in enumerate(items, 1):
        if item in since:
            since, landed = since[since.index(item) + 1 :], count
    return landed


def _end_of(mark: list[str], history: list[str]) -> int:
    """A session that keeps only its latest items may have dropped some or all of the mark."""
    for end in range(len(history), 0, -1):
        last = history[max(end - MARK_ITEMS, 0) : end]
        if last == mark[-len(last) :]:
            return end
    return 0
