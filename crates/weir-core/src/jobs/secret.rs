//! Signatures under a key that only one policy's proxies have, and the job ids made with it.

use std::hash::Hasher;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use siphasher::sip128::{Hasher128, SipHasher24};

use super::wire::JobKey;
use crate::digest::DigestKey;

/// Keeps a signature for one use from passing for another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Voucher,
    Owner,
    Queue,
    Random,
    IdempotencyKey,
    Id,
    StoreKey,
    Fingerprint,
}

pub(crate) struct Secret(SipHasher24);

impl Secret {
    /// Logs show digests of what callers choose, so the key is not itself a digest.
    pub fn new(digest_key: &DigestKey, policy: &str) -> Self {
        let root = SipHasher24::new_with_key(&digest_key.hasher().key());
        Self(SipHasher24::new_with_key(
            &root.hash(policy.as_bytes()).as_bytes(),
        ))
    }

    pub fn sign<'a>(&self, purpose: Purpose, parts: impl IntoIterator<Item = &'a [u8]>) -> u128 {
        let mut hasher = self.0;
        hasher.write(&[purpose as u8]);
        for part in parts {
            hasher.write(&(part.len() as u64).to_le_bytes());
            hasher.write(part);
        }
        hasher.finish128().as_u128()
    }
}

/// What a caller knows its job by. It is signed for that caller, so a proxy can tell a guessed or
/// borrowed one without asking the ledger.
#[derive(Clone, Copy)]
pub(crate) struct JobId {
    unique: [u8; 16],
    signature: [u8; 8],
}

impl JobId {
    pub fn new(secret: &Secret, unique: u128, owner: u128) -> Self {
        let unique = unique.to_le_bytes();
        let signature = secret.sign(Purpose::Id, [&unique[..], &owner.to_le_bytes()]) as u64;
        Self {
            unique,
            signature: signature.to_le_bytes(),
        }
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (unique, signature) = bytes.split_first_chunk()?;
        Some(Self {
            unique: *unique,
            signature: signature.try_into().ok()?,
        })
    }

    pub fn belongs_to(&self, secret: &Secret, owner: u128) -> bool {
        let own = Self::new(secret, u128::from_le_bytes(self.unique), owner);
        u64::from_le_bytes(own.signature) == u64::from_le_bytes(self.signature)
    }

    pub fn key(&self, secret: &Secret) -> JobKey {
        secret.sign(Purpose::StoreKey, [&self.unique[..]])
    }

    pub fn text(&self) -> String {
        URL_SAFE_NO_PAD.encode([&self.unique[..], &self.signature].concat())
    }
}
