//! Says why a call to the database failed.

use std::iter::successors;

pub fn causes(error: &tokio_postgres::Error) -> String {
    // The detail of a database's error can quote users' data.
    if let Some(refusal) = error.as_db_error() {
        return refusal.message().into();
    }
    let chain = successors(Some(error as &dyn std::error::Error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
