//! Tells whether a connection has a session of PostgreSQL to itself. Settings, prepared statements
//! and the set-up's lock all belong to a session.
//!
//! A pooler does not announce its mode, so this watches which processes answer two connections. A
//! pooler that shares sessions either reuses the one that was freed last, and so gives both
//! connections the same, or takes them in turn, and so gives one connection several.

use std::time::Duration;

use super::Database;
use super::dial::{self, Dialled, Failure, in_time, text};

/// Other applications' statements could hide the sharing in one round, by chance.
const ROUNDS: usize = 3;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn shares_sessions(database: &Database, first: &Dialled) -> Result<bool, Failure> {
    let second = match dial::again(database, "anabranch", &first.way).await {
        Ok(second) => second,
        // A pooler that shares sessions would have let this connection use the first one's.
        Err(failure) if failure.is_full => return Ok(false),
        Err(failure) => return Err(failure),
    };
    let mut earlier = None;
    for _ in 0..ROUNDS {
        let mut processes = [const { String::new() }; 4];
        for (process, asker) in processes.iter_mut().zip([first, first, &second, &second]) {
            let asked = text(&asker.client, "SELECT pg_backend_pid()");
            *process = in_time(ANSWER_TIMEOUT, asked).await?;
        }
        let [first, first_again, second, second_again] = &processes;
        let is_own = first == first_again && second == second_again && first != second;
        if !is_own || *earlier.get_or_insert_with(|| processes.clone()) != processes {
            return Ok(true);
        }
    }
    Ok(false)
}
