//! Records in Valkey or Redis, which any number of ledgers share by compare-and-set.

mod address;
mod advice;
mod certificates;
mod connect;
mod scan;

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::{join_all, select_ok};
use redis::Cmd;
use tokio::time::timeout;
use weir_core::wire::RecordId;
use weir_ledger_core::Write;
use weir_policy::Span;

use self::address::Address;
use self::advice::advise;
use self::connect::{Connection, Connector};
use super::{Records, Scan, StoreOptions};
use crate::batch::{Batch, Change};
use prometheus::IntCounter;

const COMMIT_TIMEOUT: Duration = Duration::from_millis(1500);
/// Long enough to pass over some sentinels or nodes that do not answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Keys fall into this many hash slots: enough to spread over a cluster, and few enough that the
/// keys of a large batch share calls.
const SHARDS: u8 = 64;

type Record = Option<Vec<u8>>;
/// Seconds and microseconds.
type Time = (u64, u64);

pub struct Valkey {
    pub address: Address,
    connector: Connector,
    /// `None` after any failure, since the primary may have moved.
    connection: Option<Connection>,
}

impl Valkey {
    pub async fn open(options: StoreOptions) -> Result<Self> {
        let address = Address::parse(&options.location)?;
        let connector = Connector::new(&address, &options);
        let mut valkey = Self {
            connector: connector.map_err(|error| advise(error, &address))?,
            address,
            connection: None,
        };
        let probed = valkey.probe().await;
        probed.with_context(|| format!("cannot use {}", valkey.address))?;
        Ok(valkey)
    }

    pub async fn commit(&mut self, batch: &mut Batch, conflicts: &IntCounter) -> Result<()> {
        let mut pending: Vec<_> = batch.changes().map(Pending::new).collect();
        self.with_connection(async |connection| {
            // A call to a cluster may name keys of one slot only.
            let is_cluster = connection.is_cluster();
            let group = |pending: &Pending<'_>| is_cluster.then_some(pending.shard);
            pending.sort_by_key(group);
            let groups = pending.chunk_by_mut(|a, b| group(a) == group(b));
            let commits = groups.map(async |group| {
                let committed = commit(connection.clone(), group, conflicts).await;
                if committed.is_err() {
                    group
                        .iter_mut()
                        .for_each(|pending| pending.change.abandon());
                }
                committed
            });
            // A dead node of a cluster fails only its own records, even if the batch has no others.
            match join_all(commits).await.into_iter().reduce(Result::or) {
                Some(Err(error)) if is_cluster => probe(connection).await.map_err(|_| error),
                outcome => outcome.unwrap_or(Ok(())),
            }
        })
        .await
    }

    pub async fn probe(&mut self) -> Result<()> {
        self.with_connection(probe).await
    }

    pub async fn scan(&mut self, scan: &mut Scan) -> Result<Records> {
        self.with_connection(async |connection| scan::next_page(connection, scan).await)
            .await
    }

    async fn with_connection<R>(
        &mut self,
        work: impl AsyncFnOnce(Connection) -> Result<R>,
    ) -> Result<R> {
        let attempt = async {
            let connection = match self.connection.take() {
                Some(connection) => connection,
                None => {
                    let connected = timeout(CONNECT_TIMEOUT, self.connector.connect()).await;
                    connected.context("no connection in time")??
                }
            };
            let worked = timeout(COMMIT_TIMEOUT, work(connection.clone())).await;
            let result = worked.context("no commit in time")??;
            self.connection = Some(connection);
            Ok(result)
        };
        attempt.await.map_err(|error| advise(error, &self.address))
    }
}

/// A connection of its own, for a thread that may block.
pub fn blocking_connection(options: StoreOptions) -> Result<weir_jobs::store::Connection> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let mut valkey = runtime.block_on(Valkey::open(options))?;
    Ok(Box::new(move |command| {
        runtime.block_on(valkey.with_connection(async |mut it| it.ask(command).await))
    }))
}

/// Checks health with a write, since a replica or a full store still answers a ping. A cluster works if any shard does.
async fn probe(connection: Connection) -> Result<()> {
    let write = async |shard| {
        let swap = |keys: &[String]| {
            let mut swap = script(include_str!("swap.lua"), keys.iter().map(String::as_str));
            swap.arg("").arg("").arg(1);
            swap
        };
        let key = format!("weir:probe:{{{shard}}}");
        connection.clone().ask_about::<_, ()>(&[key], swap).await
    };
    let shards = if connection.is_cluster() { SHARDS } else { 1 };
    let writes = (0..shards).map(|shard| Box::pin(write(shard)));
    select_ok(writes).await.map(drop)
}

struct Pending<'a> {
    change: Change<'a>,
    shard: u8,
    key: String,
}

impl<'a> Pending<'a> {
    fn new(change: Change<'a>) -> Self {
        let record = change.record();
        let shard = shard(record);
        let key = format!("{record}:{{{shard}}}");
        Self { change, shard, key }
    }
}

fn shard(record: RecordId) -> u8 {
    record.to_bytes().iter().fold(0, |all, byte| all ^ byte) % SHARDS
}

/// Reads, applies and swaps. A conflict returns the newer record, and only that one is tried again.
async fn commit(
    mut connection: Connection,
    group: &mut [Pending<'_>],
    conflicts: &IntCounter,
) -> Result<()> {
    let read = |part: &[Pending<'_>]| {
        let keys = part.iter().map(|pending| &pending.key[..]);
        script(include_str!("read.lua"), keys)
    };
    let replies: Vec<(Time, Vec<Record>)> = connection.ask_about(group, read).await?;
    let mut time = replies.iter().map(|it| it.0).max().unwrap_or_default();
    let records = Vec::from_iter(replies.into_iter().flat_map(|it| it.1));
    anyhow::ensure!(records.len() == group.len(), "a reply lacks records");
    let mut open: Vec<(usize, Record)> = records.into_iter().enumerate().collect();
    loop {
        let now = Span::secs(time.0) + Span(time.1);
        let apply = |(index, stored): (usize, Record)| {
            let write = group[index].change.apply(stored.as_deref(), now)?;
            Some((index, stored, write))
        };
        let writes: Vec<_> = open.into_iter().filter_map(apply).collect();
        if writes.is_empty() {
            return Ok(());
        }
        let swap = |part: &[(usize, Record, Write)]| {
            let keys = part.iter().map(|&(index, ..)| &group[index].key[..]);
            let mut swap = script(include_str!("swap.lua"), keys);
            for (_, stored, write) in part {
                swap.arg(stored.as_deref().unwrap_or_default())
                    .arg(&write.record[..])
                    .arg(write.keep_for.ceil_millis().max(1));
            }
            swap
        };
        let replies: Vec<(Time, Vec<(usize, Record)>)> =
            connection.ask_about(&writes, swap).await?;
        open = Vec::new();
        // There is one reply for all the writes, or one for each.
        for (first, (at, changed)) in replies.into_iter().enumerate() {
            time = time.max(at);
            for (place, record) in changed {
                let write = writes.get(first + place).context("a reply names no key")?;
                open.push((write.0, record));
            }
        }
        conflicts.inc_by(open.len() as u64);
    }
}

/// Sent whole each time: the scripts are short, and a store forgets them when it fails over.
fn script<'a>(source: &str, keys: impl ExactSizeIterator<Item = &'a str>) -> Cmd {
    let mut command = Cmd::with_capacity(3 + 4 * keys.len(), 1024 + 192 * keys.len());
    command.arg("EVAL").arg(source).arg(keys.len());
    for key in keys {
        command.arg(key);
    }
    command
}
