//! What a call gives if its replies come as a stream.

use futures::stream::BoxStream;
use tonic::Status;

pub type Replies<T> = BoxStream<'static, Result<T, Status>>;
