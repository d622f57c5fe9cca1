use anabranch_types::{
    AwaitOutcome, Awaited, Cancel, Cancelled, ConsumerInfo, ConsumerRef, Delete, GetStream,
    ListConsumers, ListStreams, Page, PageRequest, Read, ReadPage, StreamInfo, StreamState, Trim,
    Trimmed,
};

use super::*;
use crate::v1;

enums!(StreamState { Open, Completed, Failed, Cancelled });

structs! {
    StreamInfo => StreamInfo { stream, id, floor, next, state, updated }
    PageRequest => PageRequest { after, limit }
    Page<StreamInfo> => StreamPage { items, next }
    ReadPage => ReadPage { records, next, info }
    Awaited => Awaited { stream_id, outcome }
    Cancelled => Cancelled { streams, state }
    Trimmed => Trimmed { floor, stopped_by }
    ConsumerInfo => ConsumerInfo { stream, name, position, version, lag, saved }
    Page<ConsumerInfo> => ConsumerPage { items, next }
}

requests! {
    GetStream => GetStreamRequest { stream }
    ListStreams => ListStreamsRequest { prefix, page }
    Read => ReadRequest { stream, stream_id, from as from_offset, limit, wait }
    AwaitOutcome => AwaitOutcomeRequest { stream, stream_id, wait }
    Cancel => CancelRequest { stream, cascade }
    Trim => TrimRequest { stream, stream_id, before, force }
    Delete => DeleteRequest { stream, stream_id, force }
    ConsumerRef => ConsumerRequest { stream, name }
    ListConsumers => ListConsumersRequest { stream, page }
}

replies! {
    StreamInfo => v1::StreamInfo,
    Page<StreamInfo> => v1::StreamPage,
    ReadPage => v1::ReadPage,
    Awaited => v1::Awaited,
    Cancelled => v1::Cancelled,
    Trimmed => v1::Trimmed,
    ConsumerInfo => v1::ConsumerInfo,
    Page<ConsumerInfo> => v1::ConsumerPage,
}
