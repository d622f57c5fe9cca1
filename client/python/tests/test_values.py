import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pytest
from harness import collect, values
from pydantic import BaseModel, Field

from anabranch import Data, StreamLink, StreamRef, join_text


@dataclass
class Token:
    text: str
    at: datetime


class Answer(BaseModel):
    tokens: list[Token]
    total_cost: float = Field(alias="totalCost")


async def test_dataclasses_and_pydantic_models_come_back_as_they_went(client):
    token = Token("héllo 🌍", datetime(2026, 1, 2, tzinfo=UTC))
    answer = Answer(tokens=[token], totalCost=0.5)
    stream = client.stream("run")
    async with stream.producer() as producer:
        await producer.append(token, answer)
        await producer.complete(answer)

    first, second, _ = await collect(stream.read())
    assert first.data.decode(Token) == token
    assert first.data.value == {"text": "héllo 🌍", "at": "2026-01-02T00:00:00Z"}
    assert second.data.decode(Answer) == answer
    assert await stream.result(Answer) == answer
    with pytest.raises(ValueError, match="tokens"):
        first.data.decode(Answer)


async def test_plain_values_bytes_and_headers_come_back_as_they_went(client):
    plain = [None, False, 0, "", "NaN", 2**80, [1, [2]], {"b": 1, "a": 2}, b"\xff\x00", b""]
    tagged = Data(b"<p>", "text/html", (("lang", "en"),))
    stream = client.stream("run")
    await stream.producer().append(*plain, tagged)

    assert await values(stream) == [*plain, "<p>"]
    assert (await collect(stream.read()))[-1].data == tagged


class Loose(BaseModel):
    anything: Any = None


NAN = float("nan")
IN_MODELS = [Answer(tokens=[], totalCost=NAN), [{"deep": Loose(anything=[-math.inf])}]]
BESIDE_HALF_AN_EMOJI = [["\ud83d", NAN], ["\ud83d", object()], Loose(anything=["\ud83d", NAN])]


@pytest.mark.parametrize(
    "value", [NAN, {"x": [math.inf]}, object(), *IN_MODELS, *BESIDE_HALF_AN_EMOJI]
)
async def test_a_value_that_is_not_json_is_refused_and_the_producer_goes_on(client, value):
    producer = client.stream("run").producer()
    with pytest.raises(ValueError, match="cannot be made JSON"):
        producer.append(1, value)
    await producer.append(2)
    assert await values(client.stream("run")) == [2]


def test_a_model_keeps_its_own_nulls_and_its_own_way_to_write_nan():
    class Spelled(Loose, ser_json_inf_nan="strings"):
        score: float = NAN

    assert Data.of(Loose(anything=["NaN", None])).value == {"anything": ["NaN", None]}
    assert Data.of(Spelled()).value == {"anything": None, "score": "NaN"}


def test_an_iterator_is_stored_whole_or_refused():
    class Scores(BaseModel):
        scores: Iterable[float]
        note: str | None = None

    assert Data.of(iter(["a", "\ud83c", None])).value == ["a", "\ud83c", None]
    assert Data.of({"a": iter(["null"]), "b": None}).value == {"a": ["null"], "b": None}
    assert Data.of(Scores(scores=[1])).value == {"scores": [1], "note": None}
    hidden = Scores(scores=[1, NAN]), {"a": iter([Loose(anything=NAN)])}
    for value in ({"a": iter([1]), "b": "\ud83c"}, *hidden):
        with pytest.raises(ValueError, match="make the iterator a list"):
            Data.of(value)


async def test_half_an_emoji_is_stored_and_is_whole_once_joined(client):
    halves = ["wave \ud83c", "\udf0a é"]
    tokens = [Token(half, datetime(2026, 1, 2, tzinfo=UTC)) for half in halves]
    answer = Answer(tokens=tokens, totalCost=0.5)
    stream = client.stream("run")
    await stream.producer().append(*halves, *map(Data.text, halves), {halves[0]: 1}, answer)

    *texts, keyed, _ = await values(stream)
    assert (texts, keyed) == (halves * 2, {halves[0]: 1})
    assert join_text(texts) == "wave 🌊 é" * 2
    assert (await collect(stream.read()))[-1].data.decode(Answer) == answer


async def test_a_list_of_entries_is_not_mistaken_for_a_value(client):
    with pytest.raises(ValueError, match=r"append\(\*entries\)"):
        client.stream("run").producer().append([1, StreamLink("a", "child")])


def test_json_from_other_languages_is_parsed_and_a_false_claim_of_json_gives_bytes():
    assert Data(rb'"\ud83d"', "application/json").value == "\ud83d"
    assert Data(b"[1]", "Application/JSON; charset=utf-8").value == [1]
    assert Data(b"{oops", "application/json").value == b"{oops"
    assert Data(b"[" * 100_000, "application/json").value == b"[" * 100_000


async def test_a_name_with_slashes_and_percent_signs_means_the_same_to_the_server(client):
    name = StreamRef("a/b", "100%", "é")
    await client.stream(name).producer().append(1)
    assert str(name) == "a%2Fb/100%25/é"
    assert [info.stream async for info in client.streams()] == [name]


@pytest.mark.parametrize("name", ["", "a//c", "a/b/c/d", "100%", "a\nb", None])
async def test_a_malformed_name_is_refused_at_once(client, name):
    with pytest.raises(ValueError, match=r"empty|written|control|not a stream"):
        client.stream(name)
