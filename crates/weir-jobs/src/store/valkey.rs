//! Jobs in Valkey or Redis, as strings and sorted sets. Ledgers take turns to write, under a lock
//! that lapses; a commit is one script, which does nothing if the lock has been lost.

use std::thread::sleep;
use std::time::{Duration, Instant};

use redis::{Cmd, FromRedisValue, Value, cmd};
use weir_jobs_core::{Changes, Entry, Error, Index, Key, Result, Source};
use weir_policy::Span;

use super::{Store, failure, index_name, key_name};
use crate::cipher::random;

/// The braces put every key in one slot of a cluster, which a script needs.
const PREFIX: &str = "weir:{jobs}:";
const LOCK: &str = "weir:{jobs}:lock";
const NEXT: &str = "weir:{jobs}:next";
const LOCK_LIFE: Duration = Duration::from_secs(2);

/// One that reconnects by itself, and bounds the time of each command.
pub type Connection = Box<dyn FnMut(&Cmd) -> anyhow::Result<Value> + Send>;

pub struct Valkey {
    connection: Connection,
    /// Differs for each transaction, so that a commit that arrives late finds no lock of its own.
    token: [u8; 16],
}

/// Seconds and microseconds.
type Time = (u64, u64);

impl Valkey {
    pub fn new(connection: Connection) -> Self {
        let token = [0; 16];
        Self { connection, token }
    }

    fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        let value = (self.connection)(command).map_err(failure)?;
        T::from_redis_value(value).map_err(failure)
    }

    fn lock(&mut self) -> Result<Time> {
        self.token = random().map_err(failure)?;
        let mut lock = cmd("EVAL");
        lock.arg(include_str!("lock.lua")).arg(2).arg(&[LOCK, NEXT]);
        lock.arg(&self.token[..]).arg(LOCK_LIFE.as_millis() as u64);
        let started = Instant::now();
        while started.elapsed() < LOCK_LIFE * 2 {
            if let Some(time) = self.ask(&lock)? {
                return Ok(time);
            }
            sleep(
                (started.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(20)),
            );
        }
        Err(Error("other ledgers keep the jobs locked".into()))
    }
}

fn name((letter, id): (u8, u128)) -> String {
    format!("{PREFIX}{}:{id:x}", char::from(letter))
}

impl Source for Valkey {
    fn get(&mut self, key: Key) -> Result<Option<Vec<u8>>> {
        self.ask(cmd("GET").arg(name(key_name(key))))
    }

    fn range(&mut self, index: Index, least: u64, most: u64, count: usize) -> Result<Vec<Entry>> {
        let mut range = cmd("ZRANGEBYSCORE");
        range.arg(name(index_name(index))).arg(least).arg(most);
        range.arg("WITHSCORES").arg("LIMIT").arg(0).arg(count);
        let found: Vec<(String, f64)> = self.ask(&range)?;
        let entry = |(member, score): (String, f64)| {
            Ok((
                score as u64,
                u128::from_str_radix(&member, 16).map_err(failure)?,
            ))
        };
        found.into_iter().map(entry).collect()
    }
}

impl Store for Valkey {
    fn begin(&mut self, writes: bool) -> Result<Span> {
        let time = match writes {
            true => self.lock()?,
            // As a script, it goes to the node that has the jobs.
            false => self.ask(
                cmd("EVAL")
                    .arg("return redis.call('TIME')")
                    .arg(1)
                    .arg(LOCK),
            )?,
        };
        Ok(Span::secs(time.0) + Span(time.1))
    }

    fn commit(&mut self, changes: Changes) -> Result<()> {
        let mut steps = Vec::new();
        for (key, value) in changes.values {
            steps.push(match value {
                None => (key_name(key), "DEL", Vec::new(), 0),
                Some((bytes, until)) => (
                    key_name(key),
                    "SET",
                    bytes,
                    until.map_or(0, Span::ceil_millis),
                ),
            });
        }
        let mut entries = Vec::from_iter(changes.entries);
        entries.sort_by_key(|(_, is_added)| *is_added);
        for ((index, (score, member)), is_added) in entries {
            let command = if is_added { "ZADD" } else { "ZREM" };
            steps.push((
                index_name(index),
                command,
                format!("{member:032x}").into(),
                score,
            ));
        }
        let mut commit = cmd("EVAL");
        commit
            .arg(include_str!("commit.lua"))
            .arg(steps.len() + 1)
            .arg(LOCK);
        for step in &steps {
            commit.arg(name(step.0));
        }
        commit.arg(&self.token[..]);
        for (_, command, value, number) in steps {
            commit.arg(command).arg(value).arg(number);
        }
        match self.ask(&commit)? {
            true => Ok(()),
            false => Err(Error("the lock on the jobs lapsed before a commit".into())),
        }
    }
}
