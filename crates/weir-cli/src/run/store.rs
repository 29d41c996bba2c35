//! The ledger inside `weir run --store`, and the digest key that its records are named under.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use weir_core::DigestKey;
use weir_deploy::{DIGEST_KEY, Endpoint};
use weir_ledger::{Certificates, Embedded};

use crate::ledger::{AccountArgs, random_secret, secret};

/// Stands in the key's file for a key that is kept elsewhere.
const CHECK: &str = "the check of WEIR_DIGEST_KEY is ";

pub struct OwnLedger {
    pub ledger: Embedded,
    pub digest_key: String,
}

pub fn start(store: &str, ledgers: &[Endpoint], accounts: &AccountArgs) -> Result<OwnLedger> {
    ensure!(
        !store.contains("://"),
        "--store takes a file; for Valkey, start `weir ledger` and pass --ledger"
    );
    ensure!(
        ledgers.iter().all(|ledger| !ledger.is_tls),
        "the ledger of --store has no TLS; for that, start `weir ledger`"
    );
    let default = SocketAddr::from((Ipv4Addr::LOCALHOST, 9903));
    let listen = match ledgers {
        [] if TcpListener::bind(default).is_ok() => default,
        [] => SocketAddr::new(default.ip(), 0),
        [only] => only
            .to_string()
            .to_socket_addrs()?
            .next()
            .context("--ledger has no address")?,
        _ => bail!("with --store, --ledger is the one address that the ledger listens on"),
    };
    let digest_key = digest_key(store)?;
    let mut options = accounts.options(listen, store.into(), Certificates::default())?;
    options.admin.digest_key = Some(digest_key.clone());
    let ledger = Embedded::start(options)?;
    Ok(OwnLedger { ledger, digest_key })
}

/// Under another key every caller would start from zero, so the store's own is remembered beside it.
fn digest_key(store: &str) -> Result<String> {
    let path = format!("{store}.key");
    let check = |key: &str| {
        format!(
            "{CHECK}{:08x}",
            DigestKey::from_text(key.as_bytes()).check()
        )
    };
    let kept = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(
            read.with_context(|| format!("cannot read {path}"))?
                .trim()
                .to_owned(),
        ),
    };
    let (key, line) = match (secret(DIGEST_KEY)?, kept) {
        (Some(key), Some(kept)) if kept == key || kept == check(&key) => return Ok(key),
        (None, Some(kept)) if !kept.is_empty() && !kept.starts_with(CHECK) => return Ok(kept),
        (Some(_), Some(_)) => bail!(
            "{DIGEST_KEY} is not the key that {store} was written under; to start every caller from zero, delete {path}"
        ),
        (Some(key), None) => (key.clone(), check(&key)),
        (None, None) if !Path::new(store).metadata().is_ok_and(|it| it.len() > 0) => {
            let key = random_secret()?;
            (key.clone(), key)
        }
        (None, _) => bail!(
            "{path} does not hold the key that {store} was written under; set {DIGEST_KEY} to it"
        ),
    };
    let file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path);
    let written = file.and_then(|mut file| writeln!(file, "{line}").and_then(|()| file.sync_all()));
    written.with_context(|| format!("cannot write {path}"))?;
    Ok(key)
}
