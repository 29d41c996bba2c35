//! The request bodies that one worker holds while they arrive.
//!
//! They are kept here, and not in the proxy's buffers, so that one bound covers them all, whatever
//! the proxy's own limits are.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use weir_policy::Policy;

use crate::body::BodyFault;
use crate::time::Instant;

/// Blocks of a few sizes leave no holes in a module's memory, which never shrinks.
const SMALLEST_BLOCK: usize = 1 << 10;
const LARGEST_BLOCK: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyNeed {
    /// A body that cannot be held is refused.
    Required,
    /// The request goes on without it.
    Optional,
}

#[derive(Debug)]
pub(crate) struct HeldBody {
    blocks: Vec<Vec<u8>>,
    length: usize,
    /// What it counts for against the bound.
    size: usize,
    deadline: Instant,
    need: BodyNeed,
    /// Set once its bytes have been dropped.
    pub fault: Option<BodyFault>,
}

#[derive(Debug, Default)]
pub(crate) struct HeldBodies {
    bodies: FxHashMap<u64, HeldBody>,
    /// Of the required bodies that are arriving. One that has been dropped is due at once.
    deadlines: BTreeSet<(Instant, u64)>,
    /// Their sizes, unless they have been dropped.
    sizes: BTreeSet<(usize, u64)>,
    total: usize,
}

impl HeldBodies {
    pub fn start(&mut self, id: u64, need: BodyNeed, deadline: Instant) {
        let body = HeldBody {
            blocks: Vec::new(),
            length: 0,
            size: 0,
            deadline,
            need,
            fault: None,
        };
        self.bodies.insert(id, body);
        if need == BodyNeed::Required {
            self.deadlines.insert((deadline, id));
        }
    }

    /// Keeps all of `bytes`, or none.
    pub fn push(
        &mut self,
        policy: &Policy,
        now: Instant,
        id: u64,
        bytes: &[u8],
    ) -> Result<(), BodyFault> {
        let body = self.bodies.get(&id).ok_or(BodyFault::TooSlow)?;
        body.fault.map_or(Ok(()), Err)?;
        if body.length + bytes.len() > policy.max_body as usize {
            return Err(BodyFault::TooLarge);
        } else if now > body.deadline {
            return Err(BodyFault::TooSlow);
        }
        let (fitting, rest) = bytes.split_at(bytes.len().min(body.size - body.length));
        let block = (body.length + bytes.len())
            .next_power_of_two()
            .clamp(SMALLEST_BLOCK, LARGEST_BLOCK);
        let (added, need, size) = (rest.len().next_multiple_of(block), body.need, body.size);
        self.make_room(policy, now, need, size, added)?;
        let body = self.bodies.get_mut(&id).ok_or(BodyFault::NoRoom)?;
        if let Some(last) = body.blocks.last_mut() {
            last.extend_from_slice(fitting);
        }
        for piece in rest.chunks(block) {
            (body.blocks.push_mut(Vec::with_capacity(block))).extend_from_slice(piece);
        }
        (body.length, body.size) = (body.length + bytes.len(), size + added);
        self.total += added;
        if added > 0 && need == BodyNeed::Required {
            self.sizes.remove(&(size, id));
            self.sizes.insert((size + added, id));
        }
        Ok(())
    }

    /// The largest body gives way, so that a few long uploads cannot keep out all the short ones.
    /// An optional one cannot be refused, so those get no room once half is taken.
    fn make_room(
        &mut self,
        policy: &Policy,
        now: Instant,
        need: BodyNeed,
        size: usize,
        added: usize,
    ) -> Result<(), BodyFault> {
        let most = match need {
            BodyNeed::Required => policy.body_memory as usize,
            BodyNeed::Optional => policy.body_memory as usize / 2,
        };
        while added > 0 && self.total + added > most.max(2 * SMALLEST_BLOCK) {
            let largest = self
                .sizes
                .last()
                .filter(|it| it.0 > size + added && need == BodyNeed::Required);
            let id = largest.ok_or(BodyFault::NoRoom)?.1;
            self.end_arrival(id);
            if let Some(body) = self.bodies.get_mut(&id) {
                self.total -= std::mem::take(&mut body.size);
                (body.blocks, body.deadline, body.fault) =
                    (Vec::new(), now, Some(BodyFault::NoRoom));
                self.deadlines.insert((now, id));
            }
        }
        Ok(())
    }

    fn end_arrival(&mut self, id: u64) {
        if let Some(body) = self.bodies.get(&id) {
            self.deadlines.remove(&(body.deadline, id));
            self.sizes.remove(&(body.size, id));
        }
    }

    /// The bytes so far. They count against the bound until [`Self::remove`], since the proxy keeps
    /// them while their request is in a queue.
    pub fn take(&mut self, id: u64) -> Vec<u8> {
        self.end_arrival(id);
        let body = self.bodies.get_mut(&id);
        let mut blocks = body
            .map(|it| std::mem::take(&mut it.blocks))
            .unwrap_or_default();
        match blocks.len() {
            1 => blocks.swap_remove(0),
            _ => blocks.concat(),
        }
    }

    pub fn remove(&mut self, id: u64) -> Option<HeldBody> {
        self.end_arrival(id);
        self.bodies
            .remove(&id)
            .inspect(|body| self.total -= body.size)
    }

    #[inline]
    pub fn next_deadline(&self) -> Instant {
        self.deadlines.first().map_or(Instant::NEVER, |it| it.0)
    }

    pub fn pop_overdue(&mut self, now: Instant) -> Option<(u64, HeldBody)> {
        let (_, id) = *self.deadlines.first().filter(|it| it.0 <= now)?;
        Some((id, self.remove(id)?))
    }
}
