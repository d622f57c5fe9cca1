use anabranch_types::{CreateStream, Expiry, ForkStream, RunKind, StreamState};

use super::batches::decode_within_bounds;
use super::*;
use crate::v1::{self, stream_settings};

enums!(StreamState { Open, Completed, Failed, Cancelled });
enums!(RunKind { Workflow, Job });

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

impl Request for CreateStream {
    type Message = v1::CreateStreamRequest;

    fn into_message(self, namespace: &Name) -> v1::CreateStreamRequest {
        let CreateStream { stream, settings, entries } = self;
        let (stream, settings, entries) = (stream.encode(), settings.encode(), entries.encode());
        v1::CreateStreamRequest { namespace: namespace.to_string(), stream, settings, entries }
    }

    fn from_message(message: v1::CreateStreamRequest) -> Result<(Name, Self)> {
        let v1::CreateStreamRequest { namespace, stream, settings, entries } = message;
        let (stream, settings) = (field("stream", stream)?, field("settings", settings)?);
        let entries = decode_within_bounds(&field("entries", entries)?)?;
        Ok((decode_namespace(&namespace)?, CreateStream { stream, settings, entries }))
    }
}

impl Request for ForkStream {
    type Message = v1::ForkStreamRequest;

    fn into_message(self, namespace: &Name) -> v1::ForkStreamRequest {
        v1::ForkStreamRequest {
            namespace: namespace.to_string(),
            source: self.source.encode(),
            source_id: self.source_id.encode(),
            stream: self.stream.encode(),
            before: self.before,
            settings: self.settings.encode(),
            entries: self.entries.encode(),
        }
    }

    fn from_message(message: v1::ForkStreamRequest) -> Result<(Name, Self)> {
        let request = ForkStream {
            source: field("source", message.source)?,
            source_id: field("source_id", message.source_id)?,
            stream: field("stream", message.stream)?,
            before: message.before,
            settings: field("settings", message.settings)?,
            entries: decode_within_bounds(&field("entries", message.entries)?)?,
        };
        Ok((decode_namespace(&message.namespace)?, request))
    }
}
