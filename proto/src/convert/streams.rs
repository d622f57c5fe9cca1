use anabranch_types::{Expiry, Read, ReadPage, RecordPage, StreamState};

use super::*;
use crate::v1::{self, stream_settings};

enums!(StreamState { Open, Completed, Failed, Cancelled });

structs!(ReadPage => ReadPage { records, next, info });
requests!(Read => ReadRequest { stream, stream_id, from as from_offset, limit, wait });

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
