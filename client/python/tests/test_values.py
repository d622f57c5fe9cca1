from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
from harness import collect, values
from pydantic import BaseModel, Field

from anabranch import Data, StreamLink, StreamRef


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


@pytest.mark.parametrize("value", [float("nan"), {"x": [float("inf")]}, object(), "\ud83d"])
async def test_a_value_that_is_not_json_is_refused_and_the_producer_goes_on(client, value):
    producer = client.stream("run").producer()
    with pytest.raises(ValueError, match="cannot be made JSON"):
        producer.append(1, value)
    await producer.append(2)
    assert await values(client.stream("run")) == [2]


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
