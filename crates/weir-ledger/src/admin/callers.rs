//! From the names in a call to the records that they stand for. Anything that names nothing is an
//! error, since it would otherwise read as a caller who has used nothing.

use std::collections::BTreeMap;

use weir_core::wire::{Catalog, CatalogKey, CatalogLimit, Label, block_id, hash_key_names};
use weir_core::{DigestKey, KeyValue};
use weir_policy::Digest;

use super::api::{Call, Problem};
use super::problem::Result;

/// The caller that a call names.
pub struct Caller<'a> {
    catalog: &'a Catalog,
    call: &'a Call,
    /// The ledger's own, if it is the proxies'.
    secret: Result<DigestKey>,
    /// By name.
    parts: BTreeMap<&'a str, Part<'a>>,
}

struct Part<'a> {
    key: &'a CatalogKey,
    value: Option<KeyValue<'a>>,
    digest: Digest,
}

impl<'a> Caller<'a> {
    pub fn new(catalog: &'a Catalog, call: &'a Call, secret: Option<DigestKey>) -> Result<Self> {
        let wrong_key = |whose| {
            Problem::new(
                409,
                format!("{whose} WEIR_DIGEST_KEY is not the one that the proxies use"),
            )
        };
        if call
            .digest_check
            .is_some_and(|check| check != catalog.digest_check)
        {
            return Err(wrong_key("this"));
        }
        let secret = match secret {
            Some(secret) if secret.check() == catalog.digest_check => Ok(secret),
            Some(_) => Err(wrong_key("the ledger's")),
            None => Err(Problem::new(
                409,
                "a key's value needs the proxies' WEIR_DIGEST_KEY: set it for the ledger or for `weir`, or send digests",
            )),
        };
        let mut caller = Self {
            catalog,
            call,
            secret,
            parts: BTreeMap::new(),
        };
        let names = call.keys.keys().chain(call.digests.keys());
        for name in names.filter(|name| !name.contains(',')) {
            let part = caller.read(name)?;
            caller.parts.insert(name, part);
        }
        Ok(caller)
    }

    fn read(&self, name: &str) -> Result<Part<'a>> {
        let keys = || self.catalog.limits.iter().flat_map(|limit| &limit.per);
        let key = keys().find(|key| key.name == name).ok_or_else(|| {
            Problem::unknown("limit per the key", name, keys().map(|key| &*key.name))
        })?;
        let read = |text: &'a String| {
            KeyValue::read(text, key.normalisation).ok_or_else(|| {
                Problem::invalid(format!("the value of {name} must be an IP address"))
            })
        };
        let value = self.call.keys.get(name).map(read).transpose()?;
        let digest = match (self.given_digest(name)?, &value) {
            (Some(digest), _) => digest,
            (None, Some(value)) => Digest::Whole(value.digest(&self.secret()?)),
            (None, None) => return Err(Problem::invalid(format!("{name} has no value"))),
        };
        Ok(Part { key, value, digest })
    }

    fn secret(&self) -> Result<DigestKey> {
        let secret = self.secret.as_ref().copied();
        secret.map_err(|it| Problem::new(it.status, &it.detail))
    }

    fn given_digest(&self, name: &str) -> Result<Option<Digest>> {
        let read = |text: &String| {
            Digest::read_hex(text).ok_or_else(|| {
                Problem::invalid(format!(
                    "the digest of {name} must have 16 hexadecimal digits"
                ))
            })
        };
        self.call.digests.get(name).map(read).transpose()
    }

    pub fn digests(&self) -> BTreeMap<&str, String> {
        let parts = self.parts.iter();
        parts
            .map(|(name, part)| (*name, part.digest.to_string()))
            .collect()
    }

    pub fn is_named(&self) -> bool {
        !self.parts.is_empty()
    }

    /// The limit that the call names, or else all that tell callers apart by its keys.
    pub fn limits(&self) -> Result<Vec<&'a CatalogLimit>> {
        let mut limits = shared_limits(self.catalog, self.call.limit.as_deref())?;
        let has = |key: &CatalogKey| self.parts.contains_key(&*key.name);
        if self.call.limit.is_none() {
            limits.retain(|limit| !limit.per.is_empty() && limit.per.iter().all(has));
        }
        let is_used = |name: &&str| {
            limits
                .iter()
                .flat_map(|it| &it.per)
                .any(|key| key.name == *name)
        };
        if limits.iter().flat_map(|it| &it.per).all(has) && self.parts.keys().all(is_used) {
            return Ok(limits);
        }
        let per = |limit: &CatalogLimit| match &limit.per[..] {
            [] => format!("{} has no keys", limit.name),
            keys => format!("{} is per {}", limit.name, names(keys).join(" and ")),
        };
        let limits = shared_limits(self.catalog, self.call.limit.as_deref())?;
        let limits: Vec<_> = limits.into_iter().take(20).map(per).collect();
        Err(Problem::invalid(format!(
            "give exactly the keys of a limit: {}",
            limits.join("; ")
        )))
    }

    fn parts_of(&self, keys: &[CatalogKey]) -> impl Iterator<Item = &Part<'a>> {
        keys.iter().filter_map(|key| self.parts.get(&*key.name))
    }

    /// The key of its budget under one of [`Self::limits`].
    pub fn record_key(&self, limit: &CatalogLimit) -> Result<u64> {
        let joint = self.given_digest(&names(&limit.per).join(","))?;
        let digests: Vec<_> = match joint {
            Some(joint) => vec![joint],
            None => self.parts_of(&limit.per).map(|part| part.digest).collect(),
        };
        let whole = |digest| match digest {
            Digest::Whole(hash) => Ok(hash),
            Digest::Logged(_) => Err(Problem::invalid(
                "the 12 digits that logs show can only block; an export has all 16",
            )),
        };
        let digests = digests.into_iter().map(whole).collect::<Result<Vec<_>>>()?;
        // One digest is not hashed again, so any key will do for it.
        let secret = if digests.len() > 1 {
            self.secret()?
        } else {
            DigestKey::public()
        };
        Ok(secret.caller(digests.into_iter()))
    }

    /// It holds no value of a secret key.
    pub fn label(&self, keys: &[CatalogKey]) -> Label {
        let is_shown = |part: &Part<'_>| part.key.show && part.value.is_some();
        let mut label = Label {
            shown: Label::bits(self.parts_of(keys).map(is_shown)),
            ..Label::default()
        };
        for part in self.parts_of(keys) {
            let unknown = KeyValue::Text(b"?".into());
            let value = part.value.as_ref().unwrap_or(&unknown);
            value.label(&mut label.caller, &part.key.name, is_shown(part), || {
                part.digest
            });
        }
        label
    }

    /// The blocks that would stop it under a limit with these keys.
    pub fn block_ids(&self, keys: &[CatalogKey]) -> Vec<u64> {
        let each = keys.chunks(1).chain((keys.len() > 1).then_some(keys));
        each.map(|keys| self.block_id(keys)).collect()
    }

    pub fn block_id(&self, keys: &[CatalogKey]) -> u64 {
        let digests = self.parts_of(keys).map(|part| part.digest.logged_bits());
        block_id(hash_key_names(names(keys)), digests)
    }

    /// Its keys, if a block on them would stop anything.
    pub fn keys_to_block(&self) -> Result<&'a [CatalogKey]> {
        let enforced = self.catalog.limits.iter().filter(|limit| !limit.is_shadow);
        let mut choices = enforced.flat_map(|limit| limit.per.chunks(1).chain([&limit.per[..]]));
        let is_given = |keys: &&[CatalogKey]| names(keys).iter().eq(self.parts.keys());
        choices.find(is_given).filter(|_| self.is_named()).ok_or_else(|| {
            Problem::invalid("a block takes one key of a limit that is not a shadow, or all of that limit's keys")
        })
    }
}

fn names(keys: &[CatalogKey]) -> Vec<&str> {
    keys.iter().map(|key| &*key.name).collect()
}

/// The one of this name, or else all that the ledger counts.
pub fn shared_limits<'a>(
    catalog: &'a Catalog,
    name: Option<&str>,
) -> Result<Vec<&'a CatalogLimit>> {
    let limits = catalog.limits.iter();
    let Some(name) = name else {
        return Ok(limits.filter(|limit| limit.budget.is_some()).collect());
    };
    match limits.clone().find(|limit| limit.name == name) {
        Some(limit) if limit.budget.is_some() => Ok(vec![limit]),
        Some(_) => Err(Problem::invalid(format!(
            "each proxy counts the limit {name:?} alone, so the ledger knows nothing of it"
        ))),
        None => Err(Problem::unknown(
            "limit",
            name,
            limits.map(|limit| &*limit.name),
        )),
    }
}
