//! The store's thread. It applies whatever steps have gathered as one transaction, and in the same
//! one renews its sends, sweeps, and takes the jobs that are due.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use weir_core::jobs::wire::JobKey;
use weir_jobs_core::{Changes, Error, Offer, Queues, Result, Standing, Totals};

use crate::cipher::random;
use crate::store::Store;

/// How soon an idle ledger sees a job that has become due.
const TICK: Duration = Duration::from_millis(50);
const RENEWAL: Duration = Duration::from_secs(1);
/// A transaction takes no more steps after this long, or once they have brought this many bytes.
const LONGEST_BATCH: Duration = Duration::from_millis(20);
const LARGEST_BATCH: usize = 16 << 20;
/// No more jobs are sent while this many are under way, or they hold this much memory.
const MOST_SENDS: usize = 4096;
const MOST_SEND_BYTES: usize = 128 << 20;

/// Gives the step's result to whoever waits for it.
pub type Deliver = Box<dyn FnOnce() + Send>;
pub type Apply = Box<dyn FnOnce(&mut Queues<'_>) -> Result<Deliver> + Send>;

/// If the transaction fails, it is dropped.
pub struct Step {
    pub apply: Apply,
    pub writes: bool,
    pub bytes: usize,
    /// The nonce of a ticket that it uses up, or whose send it ends.
    pub starts: Option<u128>,
}

/// What the store's thread shares with the sends and the ledger.
#[derive(Default)]
pub struct Status {
    pub is_stopping: AtomicBool,
    /// Sends whose outcome is not yet stored, and the memory that they hold.
    pub sends: AtomicUsize,
    pub send_bytes: AtomicUsize,
    pub totals: Mutex<Totals>,
}

struct OpenSend {
    job: JobKey,
    has_started: bool,
    /// Sending on it ends the send.
    withdraw: oneshot::Sender<()>,
}

pub struct Committer {
    store: Box<dyn Store>,
    capacity: u64,
    key_checks: Vec<u64>,
    offers: mpsc::UnboundedSender<(Offer, oneshot::Receiver<()>)>,
    status: Arc<Status>,
    /// By nonce.
    sends: HashMap<u128, OpenSend>,
    renewed: Instant,
}

/// What follows from a transaction, once it is committed.
#[derive(Default)]
struct Effects {
    deliveries: Vec<Deliver>,
    standings: Vec<(u128, Standing)>,
    offers: Vec<Offer>,
}

impl Committer {
    /// Fails if the store cannot be used, or not with these keys.
    pub fn new(
        mut store: Box<dyn Store>,
        capacity: u64,
        key_checks: Vec<u64>,
        offers: mpsc::UnboundedSender<(Offer, oneshot::Receiver<()>)>,
        status: Arc<Status>,
    ) -> Result<Self> {
        let now = store.begin(false)?;
        Queues::new(&mut *store, now, capacity)?.use_keys(&key_checks)?;
        Ok(Self {
            store,
            capacity,
            key_checks,
            offers,
            status,
            sends: HashMap::new(),
            renewed: Instant::now(),
        })
    }

    /// Until nothing can send it another step.
    pub fn run(mut self, steps: Receiver<Step>, log: fn(&str)) {
        let (mut next, mut last_error) = (None, None);
        loop {
            if next.is_none() {
                next = match steps.recv_timeout(TICK) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    received => received.ok(),
                };
            }
            let error = self.transact(&mut next, &steps).err().map(|it| it.0);
            if error.is_some() {
                // Their callers should hear now, and not after each has had its own try.
                steps.try_iter().chain(next.take()).for_each(drop);
            }
            match (&error, &last_error) {
                (Some(cause), _) if error != last_error => log(&format!("error: jobs: {cause}")),
                (None, Some(_)) => log("Jobs are being served again."),
                _ => {}
            }
            last_error = error;
        }
    }

    /// Leaves in `next` any step that must wait for another transaction.
    fn transact(&mut self, next: &mut Option<Step>, steps: &Receiver<Step>) -> Result<()> {
        self.sends.retain(|_, send| !send.withdraw.is_closed());
        let is_stopping = self.status.is_stopping.load(Ordering::Relaxed);
        let must_withdraw = is_stopping && self.sends.values().any(|it| !it.has_started);
        let must_renew =
            must_withdraw || (!self.sends.is_empty() && self.renewed.elapsed() >= RENEWAL);
        if !must_renew && !next.as_ref().is_some_and(|step| step.writes) {
            let (now, open_offers) = (self.store.begin(false)?, self.open_offers());
            let mut queues = Queues::new(&mut *self.store, now, self.capacity)?;
            let reads = apply_steps(&mut queues, next, steps, false, &mut self.sends)?;
            reads.into_iter().for_each(|deliver| deliver());
            publish(&self.status, queues.totals());
            if !queues.has_work(open_offers)? {
                return Ok(());
            }
        }
        let now = self.store.begin(true)?;
        match self.write(now, next, steps, must_renew) {
            Ok((changes, effects)) => {
                self.store.commit(changes)?;
                self.carry_out(effects);
                Ok(())
            }
            Err(error) => self.store.commit(Changes::default()).and(Err(error)),
        }
    }

    fn write(
        &mut self,
        now: weir_policy::Span,
        next: &mut Option<Step>,
        steps: &Receiver<Step>,
        must_renew: bool,
    ) -> Result<(Changes, Effects)> {
        let status = &*self.status;
        let mut queues = Queues::new(&mut *self.store, now, self.capacity)?;
        queues.use_keys(&self.key_checks)?;
        let mut effects = Effects::default();
        // Before the steps, so that no job starts during a stop; and before the sweep, so that an
        // outage of the store costs no run its lease.
        if must_renew {
            self.renewed = Instant::now();
            let is_stopping = status.is_stopping.load(Ordering::Relaxed);
            for (&nonce, send) in &self.sends {
                let standing = queues.renew(send.job, nonce, is_stopping)?;
                effects.standings.push((nonce, standing));
            }
        }
        effects.deliveries = apply_steps(&mut queues, next, steps, true, &mut self.sends)?;
        queues.sweep()?;
        let (mut open_offers, mut bytes) = (open_offers(&self.sends, status), 0);
        while bytes < LARGEST_BATCH {
            let nonce = random().map_err(|error| Error(error.to_string()))?;
            let Some(offer) = queues.offer(open_offers, u128::from_le_bytes(nonce))? else {
                break;
            };
            (open_offers, bytes) = (open_offers + 1, bytes + offer.request.len());
            effects.offers.push(offer);
        }
        publish(status, queues.totals());
        Ok((queues.into_changes(), effects))
    }

    fn carry_out(&mut self, effects: Effects) {
        effects.deliveries.into_iter().for_each(|deliver| deliver());
        for (nonce, standing) in effects.standings {
            if standing == Standing::Void {
                _ = self.sends.remove(&nonce).map(|send| send.withdraw.send(()));
            } else if let Some(send) = self.sends.get_mut(&nonce) {
                send.has_started |= standing == Standing::Started;
            }
        }
        for offer in effects.offers {
            let (withdraw, withdrawn) = oneshot::channel();
            let send = OpenSend {
                job: offer.job,
                has_started: false,
                withdraw,
            };
            self.sends.insert(offer.nonce, send);
            self.status.sends.fetch_add(1, Ordering::Relaxed);
            _ = self.offers.send((offer, withdrawn));
        }
    }

    fn open_offers(&self) -> usize {
        open_offers(&self.sends, &self.status)
    }
}

/// If no more may be sent for any other reason, too many to allow another.
fn open_offers(sends: &HashMap<u128, OpenSend>, status: &Status) -> usize {
    let is_closed = status.is_stopping.load(Ordering::Relaxed)
        || status.send_bytes.load(Ordering::Relaxed) >= MOST_SEND_BYTES
        || sends.len() >= MOST_SENDS;
    match is_closed {
        true => usize::MAX,
        false => sends.values().filter(|send| !send.has_started).count(),
    }
}

fn apply_steps(
    queues: &mut Queues<'_>,
    next: &mut Option<Step>,
    steps: &Receiver<Step>,
    writes: bool,
    sends: &mut HashMap<u128, OpenSend>,
) -> Result<Vec<Deliver>> {
    let (started, mut bytes, mut deliveries) = (Instant::now(), 0, Vec::new());
    while let Some(step) = next.take_if(|step| writes || !step.writes) {
        bytes += step.bytes;
        if let Some(send) = step.starts.and_then(|nonce| sends.get_mut(&nonce)) {
            send.has_started = true;
        }
        deliveries.push((step.apply)(queues)?);
        if started.elapsed() < LONGEST_BATCH && bytes < LARGEST_BATCH {
            *next = steps.try_recv().ok();
        }
    }
    Ok(deliveries)
}

fn publish(status: &Status, totals: &Totals) {
    let published = status.totals.lock();
    (published.unwrap_or_else(PoisonError::into_inner)).clone_from(totals);
}
