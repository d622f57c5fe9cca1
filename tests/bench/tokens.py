"""A model's output, as seeded JSON Lines of about 80 bytes."""

import random
from collections.abc import Iterator

VOCABULARY = 50_000
# Each letter is here about as often as it is among 100 of English.
LETTERS = (
    "eeeeeeeeeeeetttttttttaaaaaaaaooooooooiiiiiiinnnnnnnsssssshhhhhhrrrrrr"
    "ddddllllcccuuummwwffggyyppbvkjxqz"
)
STREAMS = 100
TOKENS_PER_MESSAGE = 500
PROSE_BYTES = 80


def _word_lists(numbers: random.Random) -> Iterator[list[str]]:
    """Words in no order. A word's frequency falls as 1 / its rank, and frequent ones are short."""
    ranks = range(1, VOCABULARY + 1)
    words = ["".join(numbers.choices(LETTERS, k=2 + rank.bit_length() // 2)) for rank in ranks]
    # A draw from this is several times as fast as a draw with weights.
    weighted = numbers.choices(words, [1 / rank for rank in ranks], k=1_000_000)
    while True:
        yield numbers.choices(weighted, k=10_000)


def events() -> Iterator[str]:
    """One word in each, for `STREAMS` streams in turn. Each message has a random id."""
    numbers = random.Random(1)
    words = (word for words in _word_lists(numbers) for word in words)
    while True:
        messages = [numbers.randbytes(8).hex() for _ in range(STREAMS)]
        for index in range(TOKENS_PER_MESSAGE):
            for message in messages:
                place = f'"message":"msg_{message}","index":{index}'
                yield f'{{"type":"text_delta",{place},"text":" {next(words)}"}}'


def prose() -> Iterator[str]:
    """Strings with nothing but words, which leave a compressor far less to find."""
    letters = PROSE_BYTES - len('""')
    for words in _word_lists(random.Random(1)):
        text = " ".join(words)
        for start in range(0, len(text) - letters, letters):
            yield f'"{text[start : start + letters]}"'
