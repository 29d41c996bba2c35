//! Finding records with SCAN, on one primary after another.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use futures_util::future::try_join_all;
use redis::cluster_routing::{RoutingInfo, SingleNodeRoutingInfo};
use redis::{Cmd, FromRedisValue, Value, cmd};
use weir_core::wire::RecordId;
use weir_policy::Span;

use super::connect::Connection;
use crate::store::scan::{PAGE, Records, Scan};

const RECENT_PAGES: usize = 32;

pub async fn next_page(mut connection: Connection, scan: &mut Scan) -> Result<Records> {
    if scan.expected.is_none() {
        if connection.is_cluster() {
            scan.nodes = primaries(&mut connection).await?;
        }
        // It serves only to show progress, so a user who may not ask for it loses little.
        scan.expected = Some(connection.ask(&cmd("DBSIZE")).await.unwrap_or(0));
    }
    let budget = scan.budget.map(|budget| format!("{budget:016x}:"));
    let mut command = cmd("SCAN");
    command.arg(scan.cursor).arg("COUNT").arg(PAGE);
    command
        .arg("MATCH")
        .arg(format!("weir:{}*", budget.unwrap_or_default()));
    let (cursor, keys): (u64, Vec<String>) =
        ask_node(&mut connection, scan.nodes.last(), command).await?;
    scan.cursor = cursor;
    if cursor == 0 {
        scan.nodes.pop();
        scan.is_done = scan.nodes.is_empty();
    }

    let mut page = HashSet::new();
    let is_new = |id: &RecordId| scan.recent.iter().all(|earlier| !earlier.contains(id));
    let (ids, keys): (Vec<_>, Vec<_>) = keys
        .into_iter()
        .filter_map(|key| {
            Some((
                record_id(&key).filter(|id| is_new(id) && page.insert(*id))?,
                key,
            ))
        })
        .unzip();
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    scan.recent.truncate(RECENT_PAGES - 1);
    scan.recent.push_front(page);
    // A cluster's client splits this by slot.
    let read = |keys: &[String]| cmd("MGET").arg(keys).clone();
    let replies: Vec<Vec<Option<Vec<u8>>>> = connection.ask_about(&keys, read).await?;
    let records = Vec::from_iter(replies.into_iter().flatten());
    if let Some(expiries) = &mut scan.expiries {
        let found = keys.iter().zip(&records).filter(|it| it.1.is_some());
        expiries.extend(read_expiries(&mut connection, found.map(|it| it.0)).await?);
    }
    let found = ids.into_iter().zip(records);
    Ok(found
        .filter_map(|(id, record)| Some((id, record?)))
        .collect())
}

/// By the store's clock. A key that has gone since it was read expires now.
async fn read_expiries(
    connection: &mut Connection,
    keys: impl Iterator<Item = &String>,
) -> Result<Vec<Span>> {
    let mut asks = Vec::new();
    for key in keys {
        let (mut connection, command) = (connection.clone(), |key: &[&String]| {
            cmd("PTTL").arg(key).clone()
        });
        asks.push(async move { connection.ask_about::<_, i64>(&[key], command).await });
    }
    let left = try_join_all(asks).await?.concat();
    // As a script, it goes to one node of a cluster.
    let mut time = cmd("EVAL");
    time.arg("return redis.call('TIME')").arg(0);
    let (seconds, micros): (u64, u64) = connection.ask(&time).await?;
    let now = Span::secs(seconds) + Span(micros);
    let expiry = |millis: i64| now + Span(u64::try_from(millis).unwrap_or(0).saturating_mul(1000));
    Ok(left.into_iter().map(expiry).collect())
}

fn record_id(key: &str) -> Option<RecordId> {
    let mut numbers = key
        .split(':')
        .skip(1)
        .map(|it| u64::from_str_radix(it, 16).ok());
    let (budget, key) = (numbers.next()??, numbers.next()??);
    Some(RecordId { budget, key })
}

async fn primaries(connection: &mut Connection) -> Result<Vec<(String, u16)>> {
    let ranges: Vec<Vec<Value>> = connection.ask(cmd("CLUSTER").arg("SLOTS")).await?;
    let mut nodes = BTreeSet::new();
    for primary in ranges
        .iter()
        .filter_map(|range| range.get(2)?.as_sequence())
    {
        let address = Value::Array(primary.iter().take(2).cloned().collect());
        nodes.insert(FromRedisValue::from_redis_value(address)?);
    }
    Ok(nodes.into_iter().collect())
}

async fn ask_node<T: FromRedisValue>(
    connection: &mut Connection,
    node: Option<&(String, u16)>,
    command: Cmd,
) -> Result<T> {
    let (Connection::Cluster(cluster), Some((host, port))) = (&mut *connection, node.cloned())
    else {
        return connection.ask(&command).await;
    };
    let route = RoutingInfo::SingleNode(SingleNodeRoutingInfo::ByAddress { host, port });
    Ok(T::from_redis_value(
        cluster
            .route_command(command, route)
            .await?
            .extract_error()?,
    )?)
}
