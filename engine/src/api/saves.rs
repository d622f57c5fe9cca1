//! Works out, off the writer, the save of either kind of consumer.

use anabranch_types::{Error, Name, Result, SaveConsumer};

use super::engine::Engine;
use super::{feed, follow};
use crate::ops::prepare::PreparedSave;

pub async fn prepare(
    engine: &Engine,
    namespace: &Name,
    request: SaveConsumer,
) -> Result<PreparedSave> {
    if request.stream.is_feed() {
        return feed::prepare_save(engine, namespace, request)
            .map(|it| PreparedSave::Feed(it.into()));
    }
    if request.scope.is_some() {
        return Err(Error::invalid("only a consumer of the feed takes a topic or a prefix"));
    }
    follow::prepare_save(&engine.0.merges, engine.limits(), namespace, request)
        .await
        .map(|it| PreparedSave::View(it.into()))
}
