//! Where records are kept.

mod file;
mod scan;
mod valkey;

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::file::File;
pub use self::scan::{Records, Scan};
use self::valkey::Valkey;
pub use self::valkey::blocking_connection;
use crate::batch::Batch;
use prometheus::IntCounter;

#[derive(Clone)]
pub struct StoreOptions {
    /// A file's path, or a URL.
    pub location: String,
    /// For a URL that holds none.
    pub password: Option<String>,
    pub sentinel_password: Option<String>,
    pub certificates: Certificates,
}

/// PEM files.
#[derive(Clone, Default, PartialEq)]
pub struct Certificates {
    /// Trusted in place of the system's authorities.
    pub authority: Option<PathBuf>,
    /// A certificate to present, and its key.
    pub client: Option<(PathBuf, PathBuf)>,
}

pub enum Store {
    File(File),
    Valkey(Box<Valkey>),
}

impl Store {
    pub async fn open(options: StoreOptions) -> Result<Self> {
        if options.location.contains("://") {
            return Ok(Self::Valkey(Box::new(Valkey::open(options).await?)));
        }
        ensure!(
            options.certificates == Certificates::default(),
            "certificates are for a rediss:// store, not a file"
        );
        // Otherwise a ledger would start alone, and share nothing with the others.
        let port = options.location.rsplit_once(':').map(|(_, port)| port);
        ensure!(
            port.is_none_or(|port| port.parse::<u16>().is_err()),
            "the store looks like a server's address; put redis:// before it"
        );
        Ok(Self::File(File::open(options.location.into())?))
    }

    /// Gives the batch back with its answers. After an error, any part of it may be committed.
    pub async fn commit(&mut self, mut batch: Batch, conflicts: &IntCounter) -> Result<Batch> {
        match self {
            Self::File(file) => file.commit(batch).await,
            Self::Valkey(valkey) => valkey.commit(&mut batch, conflicts).await.map(|()| batch),
        }
    }

    pub async fn scan(&mut self, mut scan: Scan) -> Result<(Scan, Records)> {
        match self {
            Self::File(file) => file.scan(scan).await,
            Self::Valkey(valkey) => valkey.scan(&mut scan).await.map(|records| (scan, records)),
        }
    }

    /// Periodic upkeep. Fails if a commit would.
    pub async fn maintain(&mut self) -> Result<()> {
        match self {
            Self::File(file) => file.maintain().await,
            Self::Valkey(valkey) => valkey.probe().await,
        }
    }
}

/// Never with a password.
impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(file) => file.path.display().fmt(f),
            Self::Valkey(valkey) => valkey.address.fmt(f),
        }
    }
}
