//! Follows the log from any position. Several readers can run at once.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, timeout};
use tracing::debug;

use super::cursor::Cursor;
use super::event::{Event, Query, Raw, RowsEvent, commit_time};
use super::stream::{self, Stream};
use super::tables::{Mapped, Tables};
use super::{Cause, Change};
use crate::source::row::Scratch;
use crate::source::value::Charset;
use crate::source::{Catalog, Ddl, Error, Position, Server, Settings, Statement, TableSet, Verb};

/// How long a link may be silent, heartbeats and all. It doubles each time in a row, since one
/// huge event on a slow link looks the same.
const PATIENCE: Duration = Duration::from_secs(3);
/// How many events are read in one go, so that other work gets its turn.
const MOST_EVENTS: usize = 50_000;
/// A reader that is this far behind gathers events for up to `GATHER`, or until none comes for
/// `LULL`. The server sends small packets, and a batch for each would cost more than its rows.
const BEHIND: Duration = Duration::from_secs(1);
const GATHER: Duration = Duration::from_millis(25);
const LULL: Duration = Duration::from_millis(1);
/// How often an event may fail its checksum before the log itself is taken to be damaged.
const MOST_BAD_READS: u32 = 3;

pub struct Reader {
    settings: Arc<Settings>,
    server_id: u32,
    cursor: Cursor,
    tables: Tables,
    stream: Option<Stream>,
    next: Option<Raw>,
    scratch: Scratch,
    patience: Duration,
    bad_reads: (Option<Position>, u32),
    /// Events come out of a compressed transaction, and have no checksum or offset of their own.
    in_payload: bool,
    /// The id of the XA transaction that is about to be prepared.
    xid: String,
    committed: Option<u64>,
    /// `read` is to stop at the end of the transaction.
    pausing: bool,
}

impl Reader {
    /// A reader of `tables`, whose layouts at `position` are `catalog`.
    pub fn new(
        settings: Arc<Settings>,
        tables: Arc<TableSet>,
        position: Position,
        catalog: Arc<Catalog>,
    ) -> Self {
        Self {
            // The upper half is clear of the ids that people give to servers.
            server_id: fastrand::u32(1 << 31..),
            cursor: Cursor::new(position),
            tables: Tables::new(settings.clone(), tables, catalog),
            settings,
            stream: None,
            next: None,
            scratch: Scratch::default(),
            patience: PATIENCE,
            bad_reads: (None, 0),
            in_payload: false,
            xid: String::new(),
            committed: None,
            pausing: false,
        }
    }

    pub fn use_server_id(&mut self, server_id: Option<u32>) {
        self.server_id = server_id.unwrap_or(self.server_id);
    }

    /// The end of the last whole transaction.
    pub fn position(&self) -> &Position {
        self.cursor.position()
    }

    /// A position that covers all that was read, the transaction under way included.
    pub fn reach(&self) -> Position {
        self.cursor.reach()
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.tables.catalog
    }

    /// When the last transaction was committed, or `None` once the server has no more to send.
    pub fn committed(&self) -> Option<SystemTime> {
        (self.committed).map(|micros| SystemTime::UNIX_EPOCH + Duration::from_micros(micros))
    }

    /// Opens the stream, at the start of the transaction that was under way if any was.
    pub async fn connect(&mut self) -> Result<(), Error> {
        (self.stream, self.next, self.in_payload) = (None, None, false);
        let mut server = Server::connect(&self.settings.endpoint).await?;
        let tables: Vec<_> = self.catalog().iter().map(|(name, _)| name).collect();
        let faults = server.faults(&tables).await?;
        if !faults.is_empty() {
            return Err(Error::Unfit(faults.join("; and ")));
        }
        let from = server.resume(self.position(), &self.reach()).await?;
        self.tables.complete(&mut server, from.era).await?;
        self.stream = Some(Stream::open(server, &from, self.server_id).await?);
        self.cursor = Cursor::new(from);
        Ok(())
    }

    /// Follows other tables from here on, over the same stream, and says whether it does. Inside
    /// a transaction it cannot: then reading stops at that one's end, for another call.
    pub async fn follow(&mut self, tables: Arc<TableSet>) -> Result<bool, Error> {
        self.pausing = self.cursor.is_in_transaction();
        if !self.pausing {
            self.tables.follow(tables, self.cursor.position()).await?;
        }
        Ok(!self.pausing)
    }

    /// Gives up on what lies between here and the end of the log, and begins a new era there.
    pub async fn skip_to_end(&mut self) -> Result<(), Error> {
        let mut server = Server::connect(&self.settings.endpoint).await?;
        let end = server.log_end(Position::new_era()).await?;
        self.tables.read_all(&mut server, end.era).await?;
        (self.cursor, self.stream) = (Cursor::new(end), None);
        Ok(())
    }

    /// Waits until there is something to [`read`](Self::read). It is safe to cancel.
    pub async fn wait(&mut self) -> Result<(), Error> {
        let (Some(stream), None) = (&mut self.stream, &self.next) else {
            return Ok(());
        };
        let Ok(event) = timeout(self.patience, stream.next()).await else {
            self.patience = (self.patience * 2).min(PATIENCE * 100);
            return Err(Error::Away("the heartbeats have stopped".into()));
        };
        self.next = Some(event?);
        Ok(())
    }

    /// Passes on the changes that have arrived, until `emit` says that it has enough.
    pub async fn read(
        &mut self,
        mut emit: impl FnMut(Change, &Catalog) -> bool,
    ) -> Result<(), Error> {
        let deadline = Instant::now() + GATHER;
        for _ in 0..MOST_EVENTS {
            let raw = match (self.next.take(), &mut self.stream) {
                (Some(raw), _) => Some(raw),
                (None, Some(stream)) => stream.ready()?,
                (None, None) => return Err(Error::Away("not connected".into())),
            };
            let Some(raw) = raw else {
                match self.wait_if_behind(deadline).await? {
                    true => continue,
                    false => break,
                }
            };
            let mut enough = false;
            let mut emit = |change: Change, catalog: &Catalog| enough |= emit(change, catalog);
            self.handle(&raw, &mut emit).await?;
            if enough || self.pausing && !self.cursor.is_in_transaction() {
                break;
            }
        }
        Ok(())
    }

    /// Says whether another event has come.
    async fn wait_if_behind(&mut self, deadline: Instant) -> Result<bool, Error> {
        let lag = self.committed().and_then(|time| time.elapsed().ok());
        if lag > Some(BEHIND) && Instant::now() < deadline {
            timeout(LULL, self.wait()).await.unwrap_or(Ok(()))?;
        }
        Ok(self.next.is_some())
    }

    async fn handle(
        &mut self,
        raw: &Raw,
        emit: &mut impl FnMut(Change, &Catalog),
    ) -> Result<(), Error> {
        let header = raw.header();
        let mut inflated = Vec::new();
        let event = Event::parse(raw, &mut inflated);
        let follows_payload = self.in_payload;
        self.in_payload &= header.log_pos() == 0;
        match event {
            Ok(Event::Heartbeat) => (self.committed, self.patience) = (None, PATIENCE),
            // The server makes up or rewrites these when a stream begins.
            Ok(Event::Rotate { .. } | Event::Format) if header.log_pos() == 0 => {}
            Ok(Event::Format) => self.cursor.pass(header.log_pos()),
            _ => {
                self.verify(raw)?;
                self.cursor.pass(header.log_pos());
            }
        }
        match event {
            Ok(Event::Rows(rows)) => self.rows(rows, header.timestamp(), emit),
            Ok(Event::TableMap { id, body }) if self.tables.has_seen(id, body) => {}
            Ok(Event::TableMap { id, body }) => {
                Box::pin(
                    self.tables
                        .introduce(id, body, self.cursor.position(), emit),
                )
                .await?;
            }
            Ok(Event::Query(query)) if query.sql == b"BEGIN" => self.cursor.begin(),
            Ok(Event::Query(query)) => {
                Box::pin(self.statement(query, header.timestamp(), emit)).await?
            }
            Ok(Event::Gtid { id, begins, xa }) => {
                // The library passes over a transaction that it fails to decompress.
                if !self.cursor.open(id, begins) {
                    emit(Change::Anything(Cause::Unreadable), self.catalog());
                }
                if xa {
                    emit(Change::XaStart, self.catalog());
                }
                self.committed = Some(commit_time(raw));
                self.tables.tidy();
            }
            Ok(Event::Commit) => {
                self.cursor.commit();
                self.patience = PATIENCE;
            }
            Ok(Event::XaPrepare { one_phase }) => {
                emit(Change::XaPrepare(&self.xid), self.catalog());
                if one_phase {
                    emit(Change::XaCommit(&self.xid), self.catalog());
                }
                self.cursor.commit();
            }
            Ok(Event::Payload) => self.in_payload = true,
            Ok(Event::Rotate { file, offset }) => {
                self.cursor
                    .rotate(String::from_utf8_lossy(file).into(), offset);
            }
            Ok(Event::Format) => self.cursor.begin_file(header.timestamp())?,
            Ok(Event::Harmless) => self.cursor.rest(),
            // The server sends heartbeats only between whole transactions of a sound log.
            Ok(Event::Heartbeat) if follows_payload && self.cursor.is_in_transaction() => {
                emit(Change::Anything(Cause::Unreadable), self.catalog());
                self.cursor.commit();
            }
            Ok(Event::Heartbeat) => {}
            Err(_) => {
                debug!(
                    kind = header.event_type_raw(),
                    "unreadable event at {}",
                    self.reach()
                );
                emit(Change::Anything(Cause::Unreadable), self.catalog());
                self.cursor.end_statement();
            }
        }
        Ok(())
    }

    fn verify(&mut self, raw: &Raw) -> Result<(), Error> {
        let sound = |sum| sum == stream::checksum(raw, raw.data());
        if self.in_payload || raw.checksum().is_none_or(sound) {
            return Ok(());
        }
        let here = Some(self.reach());
        let times = if self.bad_reads.0 == here {
            self.bad_reads.1 + 1
        } else {
            1
        };
        self.bad_reads = (here, times);
        let why = format!("the event after {} fails its checksum", self.reach());
        Err(if times < MOST_BAD_READS {
            Error::Away(why)
        } else {
            Error::Gap(why)
        })
    }

    fn rows(&mut self, event: RowsEvent, time: u32, emit: &mut impl FnMut(Change, &Catalog)) {
        let catalog = &self.tables.catalog;
        let mut inflated = Vec::new();
        let change = match self.tables.get(event.table_id) {
            Mapped::No => return,
            Mapped::Readable(table) => {
                let at = (self.cursor.position(), time);
                match event.rows(table, at, &mut inflated, &mut self.scratch) {
                    Ok(rows) => Change::Rows(rows),
                    Err(_) => Change::Table(&table.name, &table.layout, Cause::Unreadable),
                }
            }
            Mapped::Unreadable(name) if let Some(layout) = catalog.get(name) => {
                Change::Table(name, layout, Cause::Layout)
            }
            // A statement can end with an event that has no table and no rows.
            _ if event.data.is_empty() => return,
            _ => Change::Anything(Cause::Unreadable),
        };
        emit(change, catalog);
    }

    async fn statement(
        &mut self,
        query: Query<'_>,
        time: u32,
        emit: &mut impl FnMut(Change, &Catalog),
    ) -> Result<(), Error> {
        let (statement, ddl) = self.classify(&query).await?;
        if let Some(ddl) = &ddl {
            emit(Change::Ddl(ddl, time), self.catalog());
        }
        let reach = self.reach();
        match statement {
            Statement::Harmless => {}
            Statement::Begin => self.cursor.begin(),
            Statement::Commit => self.cursor.commit(),
            Statement::Rollback { whole } => {
                emit(Change::Undone(self.position()), self.catalog());
                if whole {
                    self.cursor.commit();
                }
            }
            Statement::XaStart => {
                self.cursor.begin();
                emit(Change::XaStart, self.catalog());
            }
            Statement::XaEnd(xid) => self.xid = xid,
            Statement::XaCommit(xid) => emit(Change::XaCommit(&xid), self.catalog()),
            Statement::XaRollback(xid) => emit(Change::XaRollback(&xid), self.catalog()),
            // Reading the layout again could only make it too new for the rows that follow.
            Statement::Ddl(_)
                if let Some(Ddl {
                    verb: Verb::Truncate,
                    tables,
                    ..
                }) = &ddl
                    && let [name] = &tables[..]
                    && let Some(layout) = self.catalog().get(name).filter(|it| it.exists()) =>
            {
                emit(Change::Table(name, layout, Cause::Ddl), self.catalog());
            }
            Statement::Ddl(effects) => self.tables.alter(effects, &reach, emit).await?,
            Statement::DropDatabase(database) => {
                let effects = self.tables.of_database(database);
                self.tables.alter(effects, &reach, emit).await?;
            }
            Statement::Write(table)
                if self.catalog().get(&table).is_none()
                    && (self.settings.ignore_statements_on.iter()).any(|p| p.matches(&table)) => {}
            // Triggers and views, which our grants do not show, can lead from any table to any.
            Statement::Write(_) | Statement::Unknown => {
                emit(Change::Anything(Cause::Statement), self.catalog());
            }
        }
        self.cursor.end_statement();
        Ok(())
    }

    async fn classify(&mut self, query: &Query<'_>) -> Result<(Statement, Option<Ddl>), Error> {
        let Ok((backslash_escapes, collation)) = query.dialect() else {
            return Ok((Statement::Unknown, None));
        };
        let charset = match collation.filter(|_| !query.sql.is_ascii()) {
            Some(id) => self.tables.charset(id, self.cursor.position()).await?,
            None => Charset::Unchanged,
        };
        let mut sql = Vec::new();
        if charset.write(query.sql, &mut sql).is_err() {
            return Ok((Statement::Unknown, None));
        }
        let (sql, database) = (
            String::from_utf8_lossy(&sql),
            String::from_utf8_lossy(query.database),
        );
        let statement = Statement::classify(&sql, &database, backslash_escapes);
        let ddl = Ddl::describe(&statement, &sql, &database, self.tables.folds_names);
        Ok((statement, ddl))
    }
}
