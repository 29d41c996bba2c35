//! Encryption of requests and responses, with ChaCha20-Poly1305.

use anyhow::{Result, anyhow, ensure};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce};
use ring::hkdf::{HKDF_SHA256, Prk, Salt};
use ring::rand::{SecureRandom, SystemRandom};
use weir_core::jobs::wire::JobKey;

const SHORTEST_KEY: usize = 16;

#[derive(Clone, Copy)]
pub enum Part {
    Request,
    Response,
}

/// The first key encrypts, and any may decrypt.
pub struct Cipher(Vec<Prk>);

impl Cipher {
    /// `keys` are separated by commas.
    pub fn new(keys: &str) -> Result<Self> {
        let read = |key: &str| {
            ensure!(
                key.trim().len() >= SHORTEST_KEY,
                "each key in WEIR_JOB_KEY must have at least {SHORTEST_KEY} characters and no comma; \
                 use the output of `openssl rand -hex 32`"
            );
            Ok(Salt::new(HKDF_SHA256, b"weir jobs").extract(key.trim().as_bytes()))
        };
        Ok(Self(keys.split(',').map(read).collect::<Result<_>>()?))
    }

    /// For each key, a number that is equal for equal keys, and safe to store.
    pub fn checks(&self) -> Vec<u64> {
        let check = |key: &Prk| {
            let mut bytes = [0; 32];
            key.expand(&[b"check"], HKDF_SHA256)
                .ok()?
                .fill(&mut bytes)
                .ok()?;
            Some(u64::from_le_bytes(*bytes.first_chunk()?))
        };
        self.0.iter().filter_map(check).collect()
    }

    pub fn encrypt(&self, job: JobKey, part: Part, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let nonce = random::<NONCE_LEN>()?;
        let seal = |key: LessSafeKey| {
            let nonce = Nonce::assume_unique_for_key(nonce);
            key.seal_in_place_append_tag(nonce, Aad::empty(), &mut bytes)
                .ok()
        };
        let sealed = derive(&self.0[0], job, part).and_then(seal);
        sealed.ok_or_else(|| anyhow!("cannot encrypt a job"))?;
        bytes.extend(nonce);
        Ok(bytes)
    }

    pub fn decrypt(&self, job: JobKey, part: Part, stored: &[u8]) -> Option<Vec<u8>> {
        let (sealed, nonce) = stored.split_last_chunk()?;
        self.0.iter().find_map(|key| {
            let (key, mut bytes) = (derive(key, job, part)?, sealed.to_vec());
            let nonce = Nonce::assume_unique_for_key(*nonce);
            let length = key
                .open_in_place(nonce, Aad::empty(), &mut bytes)
                .ok()?
                .len();
            bytes.truncate(length);
            Some(bytes)
        })
    }
}

/// A key for each part of each job, so that none can be moved to another, and random nonces never meet.
fn derive(key: &Prk, job: JobKey, part: Part) -> Option<LessSafeKey> {
    let info = [&job.to_le_bytes()[..], &[part as u8]];
    let key = key.expand(&info, &CHACHA20_POLY1305).ok()?;
    Some(LessSafeKey::new(key.into()))
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map_err(|_| anyhow!("no random numbers"))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_part_of_the_same_job_opens_and_only_under_its_key() {
        let (old, new) = ("the old key is long enough", "the new key is long enough");
        let cipher = |keys: &str| Cipher::new(keys).unwrap();
        let stored = cipher(old)
            .encrypt(1, Part::Request, b"secret".into())
            .unwrap();
        let rotated = cipher(&format!("{new}, {old}"));
        assert_eq!(
            rotated.decrypt(1, Part::Request, &stored).unwrap(),
            b"secret"
        );
        assert_eq!(rotated.checks()[1], cipher(old).checks()[0]);

        assert!(cipher(new).decrypt(1, Part::Request, &stored).is_none());
        assert!(rotated.decrypt(2, Part::Request, &stored).is_none());
        assert!(rotated.decrypt(1, Part::Response, &stored).is_none());
        assert!(rotated.decrypt(1, Part::Request, &stored[1..]).is_none());
        assert!(Cipher::new("short").is_err());
    }
}
