//! Records in a redb file, which one ledger holds alone. A commit is on disk when it returns.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use redb::{
    Database, DatabaseError, ReadableDatabase, ReadableTable, StorageError, Table, TableDefinition,
    TableHandle,
};
use weir_core::wire::RecordId;
use weir_policy::Span;

use super::scan::{self, Scan};
use crate::batch::Batch;

/// When it expires, in microseconds since the Unix epoch, and the record.
type Stored = (u64, &'static [u8]);
type Records<'a> = Table<'a, u128, Stored>;

/// The name carries the version of this layout.
const RECORDS: TableDefinition<u128, Stored> = TableDefinition::new("weir-records-1");
const CACHE_BYTES: usize = 256 << 20;
/// Records checked for expiry: for each one written, and each second. At two for one,
/// about a quarter of a busy file has expired.
const SWEEP_PER_WRITE: usize = 2;
const PERIODIC_SWEEP: usize = 4096;

pub struct File {
    pub path: PathBuf,
    /// `None` after a failure, such as a full disk, from which redb recovers only by reopening.
    open: Option<Open>,
}

impl File {
    pub fn open(path: PathBuf) -> Result<Self> {
        let open = Some(Open::new(&path)?);
        Ok(Self { path, open })
    }

    pub async fn commit(&mut self, mut batch: Batch) -> Result<Batch> {
        let commit = move |open: &mut Open, now| open.commit(&mut batch, 0, now).map(|()| batch);
        self.with_open(commit).await
    }

    pub async fn maintain(&mut self) -> Result<()> {
        self.with_open(Open::maintain).await
    }

    pub async fn scan(&mut self, mut scan: Scan) -> Result<(Scan, scan::Records)> {
        self.with_open(move |open, now| open.scan(&mut scan, now).map(|records| (scan, records)))
            .await
    }

    async fn with_open<R: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Open, Span) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let (open, path) = (self.open.take(), self.path.clone());
        let work = tokio::task::spawn_blocking(move || {
            let mut open = open.map_or_else(|| Open::new(&path), Ok)?;
            let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
            let result = work(&mut open, Span(now.as_micros() as u64))?;
            anyhow::Ok((open, result))
        });
        let (open, result) = work.await??;
        self.open = Some(open);
        Ok(result)
    }
}

struct Open {
    database: Database,
    /// Where the search for expired records goes on.
    sweep_from: u128,
}

impl Open {
    fn new(path: &Path) -> Result<Self> {
        let name = path.display();
        let not_a_ledger = || anyhow!("{name} is not a file of this version of the ledger");
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(path);
        let database = database.map_err(|error| match error {
            DatabaseError::DatabaseAlreadyOpen => anyhow!(
                "{name} is in use by another process; ledgers can share a redis:// store, not a file"
            ),
            DatabaseError::Storage(StorageError::Io(io)) if io.kind() == ErrorKind::InvalidData => {
                not_a_ledger()
            }
            error => anyhow!(error).context(format!("cannot open {name}")),
        })?;
        // Shows now, and not at the first lease, that the file can be written.
        let transaction = database.begin_write()?;
        let is_ours = (transaction.list_tables()?).all(|table| table.name() == RECORDS.name());
        ensure!(is_ours, not_a_ledger());
        transaction.open_table(RECORDS)?;
        let written = transaction.commit();
        written.with_context(|| format!("cannot write {name}"))?;
        Ok(Self {
            database,
            sweep_from: 0,
        })
    }

    fn maintain(&mut self, now: Span) -> Result<()> {
        self.commit(&mut Batch::new(Span::ZERO), PERIODIC_SWEEP, now)
    }

    fn scan(&self, scan: &mut Scan, now: Span) -> Result<scan::Records> {
        let budgets = scan.budget.map_or(0..=u64::MAX, |budget| budget..=budget);
        let first = u128::from(*budgets.start()) << 64;
        let last = u128::from(*budgets.end()) << 64 | u128::from(u64::MAX);
        let table = self.database.begin_read()?.open_table(RECORDS)?;
        let mut ahead = table.range(first.max(scan.next_key)..=last)?;
        let mut records = Vec::new();
        for entry in ahead.by_ref().take(scan::PAGE) {
            let (key, stored) = entry?;
            let (key, (expires, record)) = (key.value(), stored.value());
            let (budget, key) = ((key >> 64) as u64, key as u64);
            if expires > now.0 {
                records.push((RecordId { budget, key }, record.to_vec()));
                if let Some(expiries) = &mut scan.expiries {
                    expiries.push(Span(expires));
                }
            }
        }
        let next = ahead.next().transpose()?.map(|(key, _)| key.value());
        // Keys are hashes of 56 bits, so the first page's share of them tells how many there are.
        let covered = next.map_or(1.0, |next| (next - first) as f64 / (1u64 << 56) as f64);
        scan.expected
            .get_or_insert((records.len() as f64 / covered) as u64);
        (scan.next_key, scan.is_done) = (next.unwrap_or(last), next.is_none());
        Ok(records)
    }

    /// It looks at `sweep` more records for expiry than its writes call for.
    fn commit(&mut self, batch: &mut Batch, sweep: usize, now: Span) -> Result<()> {
        let transaction = self.database.begin_write()?;
        let mut records = transaction.open_table(RECORDS)?;
        let mut written = 0;
        for mut change in batch.changes() {
            let key = u128::from_be_bytes(change.record().to_bytes());
            let stored = records.get(key)?;
            let live = stored.as_ref().map(|stored| stored.value());
            let live = live.filter(|&(expires, _)| expires > now.0);
            let write = change.apply(live.map(|(_, record)| record), now);
            drop(stored);
            if let Some(write) = write {
                records.insert(key, ((now + write.keep_for).0, &write.record[..]))?;
                written += 1;
            }
        }
        let reach = sweep + written * SWEEP_PER_WRITE;
        let swept = self.sweep(&mut records, reach, now)?;
        drop(records);
        match written + swept {
            0 => transaction.abort()?,
            _ => transaction.commit()?,
        }
        Ok(())
    }

    /// Removes the expired among the next `reach` records, and counts them.
    fn sweep(&mut self, records: &mut Records<'_>, reach: usize, now: Span) -> Result<usize> {
        let mut ahead = records.range(self.sweep_from..)?;
        let mut expired = Vec::new();
        for entry in ahead.by_ref().take(reach) {
            let (key, stored) = entry?;
            if stored.value().0 <= now.0 {
                expired.push(key.value());
            }
        }
        self.sweep_from = ahead.next().transpose()?.map_or(0, |(key, _)| key.value());
        drop(ahead);
        for key in &expired {
            records.remove(key)?;
        }
        Ok(expired.len())
    }
}

#[cfg(test)]
mod tests {
    use redb::ReadableTableMetadata;

    use super::*;

    #[test]
    fn an_idle_file_loses_its_expired_records_and_no_others() {
        let dir = tempfile::tempdir().unwrap();
        let mut open = Open::new(&dir.path().join("ledger")).unwrap();
        let transaction = open.database.begin_write().unwrap();
        let mut records = transaction.open_table(RECORDS).unwrap();
        for key in 0..10_000 {
            let expires = if key % 2 == 0 { 100 } else { 200 };
            records.insert(key, (expires, &b"record"[..])).unwrap();
        }
        drop(records);
        transaction.commit().unwrap();

        for (now, left) in [(99, 10_000), (100, 5_000), (199, 5_000), (200, 0)] {
            for _ in 0..3 {
                open.maintain(Span(now)).unwrap();
            }
            let records = open.database.begin_read().unwrap().open_table(RECORDS);
            assert_eq!(records.unwrap().len().unwrap(), left, "at {now}");
        }
    }

    #[test]
    fn the_database_of_another_program_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("other");
        let database = Database::create(&path).unwrap();
        let transaction = database.begin_write().unwrap();
        let orders = TableDefinition::<u64, u64>::new("orders");
        transaction.open_table(orders).unwrap();
        transaction.commit().unwrap();
        drop(database);
        let error = Open::new(&path).err().unwrap().to_string();
        assert!(error.contains("is not a file of"), "{error}");
    }
}
