//! Jobs in a redb file. It is not the one that holds the leases, since redb has one writer at a
//! time, and a lease must not wait for a large request to reach the disk.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use redb::{
    Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition, TableHandle,
};
use weir_jobs_core::{self as core, Changes, Entry, Index, Key, Source};
use weir_policy::Span;

use super::{Store, failure, index_name, key_name};

type Name = (u8, u128);
type IndexEntry = (u8, u128, u64, u128);

/// The names carry the version of this layout.
const VALUES: TableDefinition<Name, &[u8]> = TableDefinition::new("weir-jobs-1");
const INDEXES: TableDefinition<IndexEntry, ()> = TableDefinition::new("weir-job-indexes-1");
/// Only the first job of each queue is read often.
const CACHE_BYTES: usize = 8 << 20;

pub struct File {
    path: PathBuf,
    /// `None` after a failure, such as a full disk, from which redb recovers only by reopening.
    open: Option<Open>,
}

struct Open {
    values: ReadOnlyTable<Name, &'static [u8]>,
    indexes: ReadOnlyTable<IndexEntry, ()>,
    database: Database,
}

impl File {
    pub fn open(path: PathBuf) -> Result<Self> {
        let open = Some(Open::new(&path)?);
        Ok(Self { path, open })
    }

    fn read<R>(&mut self, read: impl FnOnce(&Open) -> Result<R>) -> core::Result<R> {
        let open = self.take().map_err(failure)?;
        let result = read(&open).map_err(failure)?;
        self.open = Some(open);
        Ok(result)
    }

    fn take(&mut self) -> Result<Open> {
        self.open.take().map_or_else(|| Open::new(&self.path), Ok)
    }
}

impl Open {
    fn new(path: &Path) -> Result<Self> {
        let open = || {
            OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(path)?;
            let database = Database::builder()
                .set_cache_size(CACHE_BYTES)
                .create(path)?;
            let is_ours = |name: &str| name == VALUES.name() || name == INDEXES.name();
            ensure!(
                database
                    .begin_read()?
                    .list_tables()?
                    .all(|it| is_ours(it.name())),
                "it is not a file of jobs of this version of the ledger"
            );
            Self::write(database, Changes::default())
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    fn write(database: Database, changes: Changes) -> Result<Self> {
        let transaction = database.begin_write()?;
        let mut values = transaction.open_table(VALUES)?;
        for (key, value) in changes.values {
            match value {
                Some((bytes, _)) => values.insert(key_name(key), &bytes[..])?,
                None => values.remove(key_name(key))?,
            };
        }
        let mut indexes = transaction.open_table(INDEXES)?;
        for ((index, (score, member)), is_added) in changes.entries {
            let (letter, id) = index_name(index);
            match is_added {
                true => indexes.insert((letter, id, score, member), ())?,
                false => indexes.remove((letter, id, score, member))?,
            };
        }
        drop((values, indexes));
        transaction.commit()?;
        let transaction = database.begin_read()?;
        Ok(Self {
            values: transaction.open_table(VALUES)?,
            indexes: transaction.open_table(INDEXES)?,
            database,
        })
    }
}

impl Source for File {
    fn get(&mut self, key: Key) -> core::Result<Option<Vec<u8>>> {
        self.read(|open| {
            Ok(open
                .values
                .get(key_name(key))?
                .map(|it| it.value().to_vec()))
        })
    }

    fn range(
        &mut self,
        index: Index,
        least: u64,
        most: u64,
        count: usize,
    ) -> core::Result<Vec<Entry>> {
        let (letter, id) = index_name(index);
        self.read(|open| {
            let found =
                (open.indexes).range((letter, id, least, 0)..=(letter, id, most, u128::MAX))?;
            let entries = found.take(count).map(|entry| {
                let (_, _, score, member) = entry?.0.value();
                Ok((score, member))
            });
            entries.collect()
        })
    }
}

impl Store for File {
    fn begin(&mut self, _: bool) -> core::Result<Span> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        Ok(Span(now.map_err(failure)?.as_micros() as u64))
    }

    fn commit(&mut self, changes: Changes) -> core::Result<()> {
        if !changes.is_empty() {
            let Open {
                values,
                indexes,
                database,
            } = self.take().map_err(failure)?;
            drop((values, indexes));
            self.open = Some(Open::write(database, changes).map_err(failure)?);
        }
        Ok(())
    }
}
