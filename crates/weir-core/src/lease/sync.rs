//! Keeps the ledger's copy of the catalog and the proxy's copy of the blocks up to date. The workers
//! take turns. No request waits for these calls, so their failure is no outage.

use serde::{Deserialize, Serialize};
use weir_policy::Span;

use crate::blocks::Blocks;
use crate::digest::DigestKey;
use crate::shared::{EntryId, Shared};
use crate::time::Instant;
use crate::wire::{self, Answer, Catalog, Item};

/// With the time that other workers take to look, a block applies within a second.
const POLL_INTERVAL: Span = Span::millis(400);
/// The catalog is sent again in case the store has lost it.
const CATALOG_INTERVAL: Span = Span::secs(60);

#[derive(Default, Serialize, Deserialize)]
struct Turns {
    has_polled: bool,
    next_poll: Instant,
    /// The hash of the newest configuration's catalog. One that is draining must not publish its own.
    catalog: u64,
    next_catalog: Instant,
}

pub(crate) struct Synchroniser {
    shared: Shared,
    entry: EntryId,
    catalog: Catalog,
    catalog_hash: u64,
    policy: u64,
    pub blocks: Blocks,
}

impl Synchroniser {
    pub fn new(shared: Shared, catalog: Catalog) -> Self {
        let entry = EntryId::named(["sync", &catalog.policy]);
        let catalog_hash = DigestKey::public().hash(&wire::encode(&[&catalog]));
        shared.update(entry, |turns: &mut Turns| {
            if std::mem::replace(&mut turns.catalog, catalog_hash) != catalog_hash {
                (turns.next_poll, turns.next_catalog) = Default::default();
            }
        });
        Self {
            policy: wire::policy_id(&catalog.policy),
            blocks: Blocks::new(shared.clone(), &catalog),
            shared,
            entry,
            catalog,
            catalog_hash,
        }
    }

    /// The items to send, if it is this worker's turn.
    pub fn refresh(&mut self, now: Instant) -> Vec<Item> {
        self.blocks.load();
        let (polls, publishes) = self.shared.update(self.entry, |turns: &mut Turns| {
            let publishes = turns.catalog == self.catalog_hash && turns.next_catalog <= now;
            let polls = turns.next_poll <= now;
            // A new proxy cannot wait a turn, so each of its workers asks until one has an answer.
            if polls && turns.has_polled {
                turns.next_poll = now + POLL_INTERVAL;
            }
            (polls, publishes)
        });
        let poll = polls.then_some(Item::BlockVersions(self.policy));
        let catalog = publishes.then(|| Item::Catalog(Box::new(self.catalog.clone())));
        poll.into_iter().chain(catalog).collect()
    }

    /// Returns the items to send next. A page that comes out of order is put right by the next poll.
    pub fn receive(&mut self, now: Instant, answers: Vec<Answer>) -> Vec<Item> {
        let mut items = Vec::new();
        for answer in answers {
            match answer {
                Answer::Stored => self.shared.update(self.entry, |turns: &mut Turns| {
                    if turns.catalog == self.catalog_hash {
                        turns.next_catalog = now + CATALOG_INTERVAL;
                    }
                }),
                Answer::BlockVersions(versions) => {
                    self.shared
                        .update(self.entry, |turns: &mut Turns| turns.has_polled = true);
                    let outdated = self.blocks.outdated(&versions);
                    items.extend(outdated.map(|(page, version)| Item::BlockPage {
                        policy: self.policy,
                        page,
                        version,
                    }));
                }
                Answer::BlockPage(page) => self.blocks.store(now, &page),
                Answer::Grant(_) | Answer::Fleet(_) | Answer::Unavailable => {}
            }
        }
        self.blocks.load();
        items
    }
}
