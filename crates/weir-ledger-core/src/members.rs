//! Which proxies run a policy. Their number is what a limit is divided by if the ledger is lost.

use serde::{Deserialize, Serialize};
use weir_core::Instant;
use weir_core::wire::{Hello, Membership};
use weir_policy::Span;

use crate::histogram::Histogram;

const MOST_MEMBERS: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Member {
    #[serde(with = "postcard::fixint::le")]
    proxy: u64,
    digest_check: u32,
    expires: Instant,
}

pub(crate) struct Members {
    /// In order of `proxy`, here and as stored.
    rows: Vec<Member>,
    digest_checks: Histogram,
}

impl Members {
    /// Three hellos, and a little.
    pub const LIFETIME: Span = Span::secs(17);

    pub fn alive_at(now: Instant, mut rows: Vec<Member>) -> Self {
        rows.retain(|member| member.expires > now);
        let mut digest_checks = Histogram::default();
        for member in &rows {
            digest_checks.add(member.digest_check.into());
        }
        Self {
            rows,
            digest_checks,
        }
    }

    /// What is stored.
    pub fn rows(&self) -> &[Member] {
        &self.rows
    }

    pub fn greet(&mut self, hello: &Hello, now: Instant) -> Membership {
        let member = Member {
            proxy: hello.proxy,
            digest_check: hello.digest_check,
            expires: now + Self::LIFETIME,
        };
        self.digest_checks.add(member.digest_check.into());
        let displaced = match self
            .rows
            .binary_search_by_key(&hello.proxy, |row| row.proxy)
        {
            Ok(place) => Some(std::mem::replace(&mut self.rows[place], member)),
            Err(place) => {
                self.rows.insert(place, member);
                let is_too_many = self.rows.len() > MOST_MEMBERS;
                self.rows.pop_if(|_| is_too_many)
            }
        };
        if let Some(displaced) = displaced {
            self.digest_checks.remove(displaced.digest_check.into());
        }
        Membership {
            proxies: self.rows.len() as u32,
            digests_agree: self.digest_checks.counts().len() == 1,
        }
    }
}
