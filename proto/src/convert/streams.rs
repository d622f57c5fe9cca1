use anabranch_types::{
    AwaitOutcome, Awaited, Cancel, Cancelled, ConsumerInfo, ConsumerRef, CreateStream, Created,
    Delete, Expiry, GetStream, ListConsumers, ListStreams, Page, PageRequest, Reach, Read,
    ReadPage, RecordPage, StreamInfo, StreamSettings, StreamState, Trim, Trimmed,
};

use super::*;
use crate::v1::{self, stream_settings};

enums!(StreamState { Open, Completed, Failed, Cancelled });

structs! {
    StreamInfo => StreamInfo { stream, id, floor, next, state, updated, settings, expires }
    StreamSettings => StreamSettings { content_type, expiry }
    Created => Created { info, existed }
    PageRequest => PageRequest { after, limit }
    Page<StreamInfo> => StreamPage { items, next }
    ReadPage => ReadPage { records, next, info }
    Awaited => Awaited { stream_id, outcome }
    Reach => Reach { workflows, workflow_prefixes, all_workflows, queues, all_queues }
    Cancelled => Cancelled { streams, state }
    Trimmed => Trimmed { floor, stopped_by }
    ConsumerInfo => ConsumerInfo { stream, name, position, version, lag, saved }
    Page<ConsumerInfo> => ConsumerPage { items, next }
}

impl Wire<stream_settings::Expiry> for Expiry {
    fn encode(self) -> stream_settings::Expiry {
        match self {
            Expiry::At(time) => stream_settings::Expiry::At(time.encode()),
            Expiry::Idle(time) => stream_settings::Expiry::Idle(time.encode()),
        }
    }

    fn decode(wire: stream_settings::Expiry) -> Result<Self> {
        match wire {
            stream_settings::Expiry::At(time) => Wire::decode(time).map(Expiry::At),
            stream_settings::Expiry::Idle(time) => Wire::decode(time).map(Expiry::Idle),
        }
    }
}

impl Reply for RecordPage {
    type Message = v1::ReadPage;

    fn into_message(result: Result<Self>) -> Result<v1::ReadPage, Status> {
        result.and_then(RecordPage::decode).map(Wire::encode).map_err(to_status)
    }

    fn from_message(message: v1::ReadPage) -> Result<Self> {
        <ReadPage as Wire<_>>::decode(message).map(crate::direct::reframe::page)
    }
}

requests! {
    CreateStream => CreateStreamRequest { stream, settings, entries }
    GetStream => GetStreamRequest { stream }
    ListStreams => ListStreamsRequest { prefix, page }
    Read => ReadRequest { stream, stream_id, from as from_offset, limit, wait }
    AwaitOutcome => AwaitOutcomeRequest { stream, stream_id, wait }
    Cancel => CancelRequest { stream, cascade, within }
    Trim => TrimRequest { stream, stream_id, before, force }
    Delete => DeleteRequest { stream, stream_id, force }
    ConsumerRef => ConsumerRequest { stream, name }
    ListConsumers => ListConsumersRequest { stream, page }
}

replies! {
    Created => v1::Created,
    StreamInfo => v1::StreamInfo,
    Page<StreamInfo> => v1::StreamPage,
    Awaited => v1::Awaited,
    Cancelled => v1::Cancelled,
    Trimmed => v1::Trimmed,
    ConsumerInfo => v1::ConsumerInfo,
    Page<ConsumerInfo> => v1::ConsumerPage,
}
