//! Hashes of callers' keys and of names from the policy.

use std::hash::Hasher;
use std::net::IpAddr;

use siphasher::sip::SipHasher13;
use siphasher::sip128;

/// The bits of a digest that identify a caller.
pub(crate) const CALLER_BITS: u64 = u64::MAX >> 8;

/// Callers choose their keys, so keys are hashed under a secret: nobody can aim a flood at one
/// page, or recover a key from its digest by guessing.
#[derive(Clone, Copy)]
pub struct DigestKey(SipHasher13);

impl DigestKey {
    pub fn from_text(text: &[u8]) -> Self {
        Self::from_bytes(sip128::SipHasher13::new().hash(text).as_bytes())
    }

    /// For what is no secret, and must hash alike everywhere.
    pub fn public() -> Self {
        Self::from_bytes([0; 16])
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(SipHasher13::new_with_key(&bytes))
    }

    #[inline]
    pub fn hash(&self, bytes: &[u8]) -> u64 {
        self.0.hash(bytes)
    }

    #[inline]
    pub(crate) fn hash_address(&self, address: IpAddr) -> u64 {
        match address {
            IpAddr::V4(ip) => self.hash(&ip.octets()),
            IpAddr::V6(ip) => self.hash(&ip.octets()),
        }
    }

    /// Equal for equal keys, and safe to show.
    pub fn check(&self) -> u32 {
        self.hash(b"digest check") as u32
    }

    /// A limit's caller, from the digest of each of its keys in order of name. Each is hashed apart,
    /// so that their values cannot run together.
    #[inline]
    pub fn caller(&self, mut digests: impl ExactSizeIterator<Item = u64>) -> u64 {
        if digests.len() <= 1 {
            return digests.next().unwrap_or(0) & CALLER_BITS;
        }
        let mut hasher = self.hasher();
        digests.for_each(|digest| hasher.write(&digest.to_le_bytes()));
        hasher.finish() & CALLER_BITS
    }

    pub(crate) fn hasher(&self) -> SipHasher13 {
        self.0
    }
}

/// A hash of names from the policy, the same in every process and every release.
pub(crate) fn hash_names<'a>(domain: u64, names: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut hasher = SipHasher13::new_with_keys(domain, 0);
    for name in names {
        hasher.write(name.as_bytes());
        hasher.write(&[0xff]);
    }
    hasher.finish()
}
