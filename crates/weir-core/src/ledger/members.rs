//! Which proxies run a policy. Their number is what a limit is divided by if the ledger is lost.

use serde::{Deserialize, Serialize};
use weir_policy::Span;

use super::RecordId;
use super::wire::Hello;
use crate::store::hash_names;
use crate::time::Instant;

/// Three hellos, and a little.
const LIFETIME: Span = Span::secs(17);
const MOST_MEMBERS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub proxies: u32,
    /// If not, the same caller has a separate budget under each key.
    pub digests_agree: bool,
}

impl Default for Membership {
    fn default() -> Self {
        Self {
            proxies: 1,
            digests_agree: true,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Member {
    #[serde(with = "postcard::fixint::le")]
    proxy: u64,
    digest_check: u32,
    expires: Instant,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Members(Vec<Member>);

pub(super) fn record_of(policy: &str) -> RecordId {
    RecordId {
        budget: 0,
        key: hash_names(0, [policy]),
    }
}

impl Members {
    /// Also returns when the record expires.
    pub fn greet(&mut self, hello: &Hello, now: Instant) -> (Membership, Instant) {
        let Hello {
            proxy,
            digest_check,
            ..
        } = *hello;
        let expires = now + LIFETIME;
        self.0
            .retain(|member| member.expires > now && member.proxy != proxy);
        self.0.truncate(MOST_MEMBERS - 1);
        self.0.push(Member {
            proxy,
            digest_check,
            expires,
        });
        let digests_agree = self
            .0
            .iter()
            .all(|member| member.digest_check == digest_check);
        (
            Membership {
                proxies: self.0.len() as u32,
                digests_agree,
            },
            expires,
        )
    }
}
