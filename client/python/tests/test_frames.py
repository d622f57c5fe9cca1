"""The encoding of entries, against the frozen samples that the Rust tests read too."""

import asyncio
import json
import urllib.request
from datetime import UTC, datetime

import pytest
from harness import ROOT, collect

from anabranch import (
    Cancelled,
    Completed,
    CorruptError,
    Data,
    Debounce,
    Failed,
    InvalidError,
    JobRecord,
    JobSpec,
    Join,
    MovedError,
    StreamLink,
)
from anabranch.encoding import encode_entries
from anabranch.frames import Items, Records, records_of
from anabranch.v1 import follow_pb2, records_pb2, streams_pb2

LINES = (ROOT / "tests/entries.jsonl").read_text(encoding="utf-8").splitlines()
SAMPLES = {sample["name"]: sample for sample in map(json.loads, LINES)}
RETRIES = {"max_attempts": 200, "backoff": 2, "max_backoff": 130.001}
OPTIONS = {"priority": -70, "delay": 0.25, "key": "k", "unique": "u", **RETRIES}
AT = datetime(2030, 1, 31, 9, 30, 0, 250, UTC)
ENTRIES = {
    "json": Data.of({"a": 1}),
    "empty": Data(b""),
    "long text": Data.text("é" * 65),
    "headers": Data(b"\xff\0", "image/png", (("a", "1"), ("b", ""))),
    "open": StreamLink("kid", "child"),
    "open with options": StreamLink("kid", "a%2fb/log", 0, 1.5),
    "join": Join("kid"),
    "join until": Join("kid", 300),
    "job": JobSpec("mail", 1),
    "job with options": JobSpec("mail", Data.text("hi"), link="sent", **OPTIONS),
    "extended job": JobSpec("mail", 1, group="g", debounce=Debounce("d", 1.5, 60), at=AT),
    "completed": Completed(),
    "completed with a result": Completed([1]),
    "failed": Failed("no"),
    "cancelled": Cancelled(),
}


def post(url, body):
    encoded = json.dumps(body, separators=(",", ":")).encode()
    request = urllib.request.Request(url, encoded, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


def frame_of(entry, **changes):
    columns = {"offsets": [7], "times": [0], "author_numbers": [0], "resolved": [0]}
    fields = columns | {"entry_lengths": [len(entry)], "entries": entry} | changes
    return records_pb2.RecordFrame(**fields)


@pytest.mark.parametrize("name", SAMPLES)
async def test_an_entry_has_its_frozen_bytes_is_a_duplicate_over_http_and_reads_back(
    server, client, name
):
    entry, sample = ENTRIES[name], SAMPLES[name]
    assert encode_entries([entry], "default").hex() == sample["hex"]

    stream = client.namespace("default").stream(f"sample {name}")
    ack = await stream.producer_at("p", 1, 0).append(entry)
    producer = {"id": "p", "attempt": 1, "sequence": 0}
    body = {"stream": str(stream.name), "entries": [sample["entry"]], "producer": producer}
    again = await asyncio.to_thread(post, f"{server.url}/v1/append", body)
    assert (ack.duplicate, again["duplicate"]) == (False, True)

    match entry:
        case StreamLink():
            entry = StreamLink(entry.name, entry.stream, 0, entry.patience)
        case JobSpec():
            entry = JobRecord(ack.jobs[0], entry.queue, entry.payload, entry.link)
    (record,) = await collect(stream.read())
    item = await anext(stream.follow(wait=False))
    assert (record.body, item.record, item.data) == (entry, record, record.data)


async def test_payloads_on_both_sides_of_each_size_of_length_read_back(client):
    payloads = [b"\x80" * size for size in (0, 1, 127, 128, 16_383, 16_384, 2**21)]
    stream = client.stream("run")
    await stream.create(*payloads)
    items = await collect(stream.follow(wait=False))
    assert [item.data for item in items] == [Data(payload) for payload in payloads]


def test_usual_data_is_told_from_entries_that_only_look_like_it():
    json_ending = encode_entries([Data(b"", "application/json")], "")[2:]
    kinds = ("application/json", "text/plain", "", "image/png")
    lookalikes = [Data(json_ending), Data(b"1", "", (("a", "\0"),)), Failed(1), Completed(1)]
    sizes = (*range(140), 16_383, 16_384)
    entries = [Data(b"\0" * size, kind) for size in sizes for kind in kinds] + lookalikes
    for page in (entries, *([entry] for entry in entries)):
        encoded = [encode_entries([entry], "") for entry in page]
        columns = dict.fromkeys(("offsets", "times", "author_numbers", "resolved"), [0] * len(page))
        records = Records(frame_of(b"".join(encoded), entry_lengths=map(len, encoded), **columns))
        assert [records.record(index).body for index in range(len(page))] == page


async def test_batches_with_rare_fields_keep_their_places_in_a_frame(client):
    producer = client.stream("run").producer()
    batches = [
        producer.append(0, expected_offset=0),
        producer.append(1),
        producer.append(2, digest=b""),
        producer.append(3),
    ]
    moved = producer.append(4, expected_offset=0)
    assert [(await batch).first for batch in batches] == [0, 1, 2, 3]
    with pytest.raises(MovedError):
        await moved


async def test_a_number_that_has_no_encoding_is_refused_by_the_call_that_gives_it(client):
    stream = client.stream("run")
    for entry in (Join("a", -1), Join("a", 2**64), JobSpec("q", 1, priority=2**31)):
        with pytest.raises(ValueError, match=r"64 bits|out of range"):
            stream.producer().append(entry)
    with pytest.raises(ValueError, match="64 bits"):
        stream.producer_at("p", 1, -1).append(1)


@pytest.mark.parametrize("name", SAMPLES)
def test_an_entry_that_is_cut_short_or_runs_on_is_damaged(name):
    whole = bytes.fromhex(SAMPLES[name]["hex"])
    for entry in (*(whole[:length] for length in range(len(whole))), whole + b"\0"):
        with pytest.raises(CorruptError, match="offset 7"):
            Records(frame_of(entry)).record(0)


def test_a_frame_whose_parts_do_not_fit_is_refused():
    for changes in ({"times": []}, {"entry_lengths": [2]}, {"entries": b"\7\7"}):
        with pytest.raises(InvalidError, match="malformed frame"):
            Records(frame_of(b"\7", **changes))
    with pytest.raises(CorruptError, match="author"):
        Records(frame_of(b"\7", author_numbers=[1])).record(0)

    late_report = {"places": [0, 0], "marks": [1, 2], "reports": {2: follow_pb2.Report()}}
    for changes in ({"marks": []}, {"places": [1]}, late_report):
        frame = {"places": [0], "marks": [1], "records": frame_of(b"\7")} | changes
        with pytest.raises(InvalidError, match="malformed frame"):
            Items(follow_pb2.FollowPage(places=[{"stream": "run"}], frame=frame))


def test_a_page_of_a_server_from_before_frames_is_not_taken_for_an_empty_one():
    with pytest.raises(InvalidError, match="upgrade the server"):
        records_of(streams_pb2.ReadPage(records=[{}]))
    with pytest.raises(InvalidError, match="upgrade the server"):
        Items(follow_pb2.FollowPage(items=[{}]))
