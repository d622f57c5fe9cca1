//! Makes or upgrades a database's tables, and reads which part of which cluster they are.

use anabranch_types::{Error, ErrorKind, Result};

use super::{CALL_TIMEOUT, Connection, column};

pub const VERSION: i32 = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// Of the schema. It is [`VERSION`], or an earlier one that a server upgrades when it starts.
    pub version: i32,
    /// Random, in hex.
    pub cluster: String,
    pub shards: i32,
    pub databases: i32,
    /// This database has the shards that leave this remainder.
    pub number: i32,
    pub stage: Stage,
}

/// No transaction spans databases. So no part is ready until all are made, and no server starts
/// until all are ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    SettingUp,
    Importing,
    Ready,
}

impl Stage {
    fn name(self) -> &'static str {
        match self {
            Stage::SettingUp => "setting up",
            Stage::Importing => "importing",
            Stage::Ready => "ready",
        }
    }

    fn named(name: &str) -> Result<Stage> {
        let mut stages = [Stage::SettingUp, Stage::Importing, Stage::Ready].into_iter();
        let stage = stages.find(|stage| stage.name() == name);
        stage.ok_or_else(|| Error::corrupt(format!("the layout has the unknown stage {name:?}")))
    }
}

/// Keeps out anyone else who would set this schema up, until the connection is dropped.
pub fn lock(connection: &mut Connection) -> Result<()> {
    let name = format!("anabranch {}", connection.database().schema);
    connection.query(CALL_TIMEOUT, "SELECT pg_advisory_lock(hashtext($1))", &[&name]).map(drop)
}

/// The same for two URLs that lead to one schema.
pub fn identity(connection: &mut Connection) -> Result<(String, String, String)> {
    let name = connection.value(CALL_TIMEOUT, "SELECT current_database()::text", &[])?;
    Ok((connection.instance()?, name, connection.database().schema.clone()))
}

pub fn read(connection: &mut Connection) -> Result<Option<Part>> {
    let schema = connection.database().schema.clone();
    let sql = "SELECT FROM pg_tables WHERE schemaname::text = $1 AND tablename = 'layout'";
    if connection.query(CALL_TIMEOUT, sql, &[&schema])?.is_empty() {
        return Ok(None);
    }
    let version: i32 = connection.value(CALL_TIMEOUT, "SELECT version FROM layout", &[])?;
    if !(1..=VERSION).contains(&version) {
        let message = format!(
            "the database {} has schema version {version}, and this release reads versions \
             up to {VERSION}: open it with a newer release",
            connection.database()
        );
        return Err(Error::new(ErrorKind::Unusable, message));
    }
    let sql = "SELECT cluster, shards, databases, number, stage FROM layout";
    let Some(row) = connection.query(CALL_TIMEOUT, sql, &[])?.pop() else { return Ok(None) };
    Ok(Some(Part {
        version,
        cluster: column(&row, 0)?,
        shards: column(&row, 1)?,
        databases: column(&row, 2)?,
        number: column(&row, 3)?,
        stage: Stage::named(column(&row, 4)?)?,
    }))
}

pub fn create(connection: &mut Connection, part: &Part) -> Result<()> {
    let Part { version, cluster, shards, databases, number, stage } = part;
    let (schema, stage) = (connection.database().schema.clone(), stage.name());
    // A role may own a schema that was made for it, and have no right to make one.
    let sql = "SELECT FROM pg_namespace WHERE nspname::text = $1";
    if connection.query(CALL_TIMEOUT, sql, &[&schema])?.is_empty() {
        connection.script(&format!("CREATE SCHEMA \"{schema}\""))?;
    }
    connection.script(&format!(
        "{} {}
        INSERT INTO layout
        VALUES ({version}, '{cluster}', {shards}, {databases}, {number}, '{stage}');
        INSERT INTO shards SELECT generate_series({number}, {shards} - 1, {databases})",
        include_str!("schema.sql"),
        store_calls()
    ))
}

/// Takes a schema of version 1 to [`VERSION`], in one transaction. It fails if any server has a
/// lease there.
pub fn upgrade(connection: &mut Connection) -> Result<()> {
    connection.script(&format!("{} {}", include_str!("upgrade.sql"), store_calls()))
}

/// The SQL that a new schema and an upgraded one both get: all that the store calls.
fn store_calls() -> String {
    let [journal, packed] =
        ["journal", "packed"].map(|name| include_str!("space.sql").replace("SPACE", name));
    [include_str!("fence.sql"), include_str!("dropped.sql"), &journal, &packed].concat()
}

/// Whether a server has ever taken one of its shards.
pub fn has_served(connection: &mut Connection) -> Result<bool> {
    connection.value(CALL_TIMEOUT, "SELECT EXISTS (SELECT FROM shards WHERE epoch > 0)", &[])
}

/// What a user would run to be rid of it.
pub fn drop_command(connection: &Connection) -> String {
    format!("DROP SCHEMA \"{}\" CASCADE", connection.database().schema)
}

/// Drops what a set-up or an import left unfinished.
pub fn discard(connection: &mut Connection) -> Result<()> {
    // Version 1 has no table `dropped`.
    connection.script("DROP TABLE IF EXISTS layout, servers, shards, journal, packed, dropped")
}

pub fn finish(connection: &mut Connection) -> Result<()> {
    connection.script("UPDATE layout SET stage = 'ready'")
}
