"""The messages that carry queued batches to the server, and their answers back."""

from collections.abc import Sequence

from ..errors import AnabranchError, IndeterminateError
from ..transport.failures import read_error
from ..v1 import appends_pb2 as pb
from .ledger import Ack, PendingAck

Answer = Ack | AnabranchError


def write_frame(namespace: str, batches: Sequence[PendingAck]) -> pb.AppendFrame:
    stream_lengths, producer_lengths, stream_ids, attempts = [], [], [], []
    sequences, lanes, entry_lengths, names, entries = [], [], [], [], []
    others = []
    for index, batch in enumerate(batches):
        if batch.extras is not None:
            others.append((index, batch))
            continue
        ledger = batch.ledger
        stream_lengths.append(ledger.stream_length)
        producer_lengths.append(len(batch.names) - ledger.stream_length)
        stream_ids.append(ledger.stream_id or 0)
        attempts.append(ledger.attempt)
        sequences.append(batch.sequence)
        lanes.append(batch.lane)
        entry_lengths.append(len(batch.entries))
        names.append(batch.names)
        entries.append(batch.entries)
    frame = pb.AppendFrame(
        namespace=namespace,
        stream_lengths=stream_lengths,
        producer_lengths=producer_lengths,
        stream_ids=stream_ids,
        attempts=attempts,
        sequences=sequences,
        lanes=lanes,
        entry_lengths=entry_lengths,
        names=b"".join(names),
        entries=b"".join(entries),
    )
    for index, batch in others:
        write_append(frame.others[index], batch)
    return frame


def write_append(append: pb.Append, batch: PendingAck) -> None:
    """For a batch that travels alone, or that has a field for which a frame has no column."""
    ledger = batch.ledger
    append.stream, append.producer.attempt = ledger.stream, ledger.attempt
    append.producer.id = batch.names[ledger.stream_length :].decode()
    if batch.extras is not None:
        append.MergeFrom(batch.extras)
    if ledger.stream_id is not None:
        append.stream_id = ledger.stream_id
    append.producer.sequence, append.lane = batch.sequence, batch.lane
    append.entries.add(encoded=batch.entries)


def read_frame(frame: pb.AckFrame) -> list[Answer]:
    try:
        rows = zip(frame.firsts[:], frame.nexts[:], frame.stream_ids[:], strict=True)
        answers: list[Answer] = [Ack(first, next, False, [], id) for first, next, id in rows]
    except ValueError:
        raise misfit() from None
    for index in sorted(frame.others):
        if index > len(answers):
            raise misfit()
        answers.insert(index, read_answer(frame.others[index]))
    return answers


def read_answer(answer: pb.AppendAnswer) -> Answer:
    if not answer.HasField("ack"):
        return read_error(answer.error)
    ack = answer.ack
    return Ack(ack.first, ack.next, ack.duplicate, ack.jobs[:], ack.stream_id)


def misfit() -> IndeterminateError:
    return IndeterminateError("the server's answers do not fit the batches")
