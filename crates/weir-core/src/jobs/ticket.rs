//! What a ledger sends with a job, and what a proxy says if it did not run it.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use weir_policy::Span;

use super::secret::{Purpose, Secret};
use super::wire::{JobKey, decode, encode};

pub const TICKET: &str = "weir-job-ticket";
pub const NOT_RUN: &str = "weir-job-not-run";

/// Envoy ends a stream that is idle for five minutes.
pub const LONGEST_HOLD: Span = Span::secs(240);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    #[serde(with = "serde_bytes")]
    pub voucher: Vec<u8>,
    /// Made for one sending of the job. The ledger accepts it once.
    pub nonce: u128,
    /// How long the proxy may hold the job.
    pub hold: Span,
    /// The longest known wait for which holding it is worthwhile.
    pub patience: Span,
}

impl Ticket {
    pub fn to_header(&self) -> String {
        URL_SAFE_NO_PAD.encode(encode(self))
    }

    pub(crate) fn from_header(value: &[u8]) -> Option<Self> {
        decode(&URL_SAFE_NO_PAD.decode(value).ok()?)
    }
}

/// A proxy's word that a job did not go upstream. An upstream never sees the nonce, so it cannot say this.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotRun {
    pub nonce: u128,
    pub retry: Span,
}

impl NotRun {
    pub(crate) fn to_header(self) -> String {
        URL_SAFE_NO_PAD.encode(encode(&self))
    }

    pub fn from_header(value: &[u8]) -> Option<Self> {
        decode(&URL_SAFE_NO_PAD.decode(value).ok()?)
    }
}

/// What the proxy that took a job knew of its caller, and the ledger's own connection would hide.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Voucher {
    pub job: JobKey,
    pub owner: u128,
    pub address: Option<IpAddr>,
    pub peer: Option<ByteBuf>,
    /// The value of each of [`Self::HEADERS`].
    pub headers: [Option<String>; 4],
}

impl Voucher {
    /// Those in which Envoy tells the upstream about the connection.
    pub const HEADERS: [&str; 4] = [
        "x-forwarded-for",
        "x-forwarded-proto",
        "x-envoy-external-address",
        "x-envoy-internal",
    ];

    pub fn sign(&self, secret: &Secret) -> Vec<u8> {
        let mut bytes = encode(self);
        bytes.extend(secret.sign(Purpose::Voucher, [&bytes[..]]).to_le_bytes());
        bytes
    }

    pub fn verify(signed: &[u8], secret: &Secret) -> Option<Self> {
        let (bytes, signature) = signed.split_last_chunk()?;
        let is_signed = secret.sign(Purpose::Voucher, [bytes]) == u128::from_le_bytes(*signature);
        decode(bytes).filter(|_| is_signed)
    }
}
