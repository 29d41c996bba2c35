//! Callers choose their keys, so keys are hashed under a secret: nobody can aim a flood at one
//! page, or recover a key from its digest by guessing.

use siphasher::sip::SipHasher13;
use siphasher::sip128;

use crate::store::{EntryId, Shared};

#[derive(Clone, Copy)]
pub(crate) struct Secret(SipHasher13);

impl Secret {
    pub fn from_digest_key(key: &[u8]) -> Self {
        Self(SipHasher13::new_with_key(
            &sip128::SipHasher13::new().hash(key).as_bytes(),
        ))
    }

    /// The process's secret, which is the seed of whichever worker asked first.
    pub fn of_process(shared: &mut Shared, seed: u128) -> Self {
        let key = shared.update(EntryId::named(["secret"]), |key: &mut Option<[u8; 16]>| {
            *key.get_or_insert(seed.to_le_bytes())
        });
        Self(SipHasher13::new_with_key(&key))
    }

    pub fn hash(&self, bytes: &[u8]) -> u64 {
        self.0.hash(bytes)
    }

    pub fn hasher(&self) -> SipHasher13 {
        self.0
    }
}
