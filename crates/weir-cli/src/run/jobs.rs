//! The jobs of `weir run --store`, which need no set-up: the key is kept beside the store, and the
//! proxy is this one.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result, ensure};
use weir_ledger::{JobOptions, JobSlot, jobs_file};
use weir_policy::Policy;

use crate::ledger::{JOB_KEY, random_secret, secret};

pub struct OwnJobs {
    pub slot: JobSlot,
    pub store: String,
    pub capacity: u64,
    /// Where Envoy takes them.
    pub proxy: SocketAddr,
}

impl OwnJobs {
    /// Does nothing until a policy defers, so that the others leave no files.
    pub fn start_for(&self, policy: &Policy) -> Result<()> {
        if !policy.defers() && !jobs_file(&self.store).exists() {
            return Ok(());
        }
        let mut proxy = self.proxy;
        match proxy {
            _ if !proxy.ip().is_unspecified() => {}
            SocketAddr::V4(_) => proxy.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => proxy.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        self.slot.start(JobOptions {
            keys: secret(JOB_KEY)?.map_or_else(|| self.own_key(), Ok)?,
            proxies: vec![proxy.to_string()],
            capacity: self.capacity,
        })
    }

    fn own_key(&self) -> Result<String> {
        let jobs = jobs_file(&self.store);
        let path = format!("{}.key", jobs.display());
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            read => return read.with_context(|| format!("cannot read {path}")),
        }
        ensure!(
            !jobs.exists(),
            "{} has no key beside it; set {JOB_KEY} to the one that it was written under, or delete it",
            jobs.display()
        );
        let key = random_secret()? + &random_secret()?;
        let file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path);
        let written =
            file.and_then(|mut file| writeln!(file, "{key}").and_then(|()| file.sync_all()));
        written.with_context(|| format!("cannot write {path}"))?;
        Ok(key)
    }
}
