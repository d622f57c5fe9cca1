"""What the programs of the row `interfaces` share. That row's file says what each work is."""

import json
import os
import random
import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice

WORKERS = 64
BATCH_BYTES = 1 << 20
DIFFERENT_TEXTS = 64

URL, WORK = sys.argv[-4:-2]
COUNT, SIZE = map(int, sys.argv[-2:])
TOKEN, AUTHORITY = os.environ.get("ANABRANCH_TOKEN"), os.environ.get("ANABRANCH_TLS_CA")
_noise = random.Random(1)
_texts = [_noise.randbytes(SIZE // 2 - 1).hex() for _ in range(DIFFERENT_TEXTS)]


def texts() -> Iterator[str]:
    return islice(cycle(_texts), COUNT)


def batches() -> Iterator[list[str]]:
    rest = texts()
    while batch := list(islice(rest, min(BATCH_BYTES // SIZE, 256))):
        yield batch


def is_whole(value: object) -> bool:
    return isinstance(value, str) and len(value) == SIZE - 2


def report(count: int, start: float) -> None:
    print(json.dumps({"count": count, "seconds": time.monotonic() - start}))
