//! A proxy's calls about jobs, and the ledger's answers.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use weir_policy::Span;

use crate::encoding::append;
use crate::request::Headers;

pub const PATH: &str = "/v1/jobs";
/// Long enough to store a large request, and to outlast the lock of a ledger that has died.
pub const TIMEOUT: Span = Span::secs(5);
/// The largest body of a response that is kept.
pub const MAX_RESULT: usize = 8 << 20;
/// The largest answer: such a response, with its headers.
pub const MAX_ANSWER: usize = MAX_RESULT + (1 << 20);

/// Names a job in the store. The id that its caller holds cannot be worked out from it.
pub type JobKey = u128;

/// A request or a response. Pseudo-headers such as `:path` and `:status` are among its headers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub headers: Vec<(ByteBuf, ByteBuf)>,
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
}

impl Message {
    pub fn add(&mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let own = |bytes: &[u8]| ByteBuf::from(bytes);
        self.headers.push((own(name.as_ref()), own(value.as_ref())));
    }

    /// Copies the headers that are not about one connection, or the framing on it.
    pub fn end_to_end<'a>(headers: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Self {
        const HOP_BY_HOP: [&[u8]; 9] = [
            b"connection",
            b"content-length",
            b"expect",
            b"keep-alive",
            b"proxy-connection",
            b"te",
            b"trailer",
            b"transfer-encoding",
            b"upgrade",
        ];
        let mut message = Self::default();
        for (name, value) in headers.filter(|header| !HOP_BY_HOP.contains(&header.0)) {
            message.add(name, value);
        }
        message
    }
}

impl Headers for Message {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.headers.headers()
    }
}

/// A job's request, as the ledger encrypts it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredRequest {
    /// Signed by the proxy, and given back to it in each ticket.
    #[serde(with = "serde_bytes")]
    pub voucher: Vec<u8>,
    pub message: Message,
}

/// Whose jobs wait together, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueName {
    pub id: u128,
    pub policy: String,
    pub limit: String,
    /// As reports show it, with no value of a secret key.
    pub caller: String,
    /// Each key's name, and the digest of its value.
    pub digests: Vec<(String, u64)>,
}

/// All of a new job but its request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewJob {
    pub key: JobKey,
    pub queue: QueueName,
    pub wait: Span,
    pub keep: Span,
    pub size: u32,
    /// Differs between requests that must not share an idempotency key.
    pub fingerprint: u64,
    pub is_idempotent: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Submit(NewJob, StoredRequest),
    /// Its status, without any response.
    Find(JobKey),
    Read(JobKey),
    Cancel(JobKey),
    /// Uses up a ticket. Only if that works may the job go upstream.
    Start {
        job: JobKey,
        nonce: u128,
    },
    Count {
        policy: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Status(Status),
    Response(State, Message),
    Unknown,
    Full,
    /// The idempotency key belongs to another request.
    Conflict,
    Removed,
    Started,
    /// For each limit, by name.
    Counts(Vec<(String, Counts)>),
    /// The ledger was not set up to run jobs.
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    /// While it waits, its place in its queue, from 1.
    pub place: Option<u64>,
    pub ask_again: Span,
}

impl Status {
    /// Up to half as long again, so that callers who came together do not poll together.
    pub fn spread(&self, random: u64) -> Span {
        self.ask_again + Span(random % (self.ask_again.0 / 2 + 1))
    }
}

/// The ledger stores these, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Waiting,
    Running,
    Done,
    /// The proxy answered it for good, as when its token had expired.
    Refused,
    Expired,
    Interrupted,
    TooLarge,
    /// Its request or response could not be decrypted, or had gone from the store.
    Unreadable,
    Cancelled,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Done => "done",
            Self::Refused => "refused",
            Self::Expired => "expired",
            Self::Interrupted => "interrupted",
            Self::TooLarge => "too_large",
            Self::Unreadable => "unreadable",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

/// The jobs in the store. One that has ended counts for as long as it is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub waiting: u64,
    pub running: u64,
    pub done: u64,
    pub failed: u64,
    pub cancelled: u64,
}

impl Counts {
    pub fn of(&mut self, state: State) -> &mut u64 {
        match state {
            State::Waiting => &mut self.waiting,
            State::Running => &mut self.running,
            State::Done => &mut self.done,
            State::Cancelled => &mut self.cancelled,
            _ => &mut self.failed,
        }
    }
}

/// Of calls, answers, tickets and all that is stored, each of which starts with it.
const VERSION: u8 = 1;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![VERSION];
    append(value, &mut bytes);
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes.strip_prefix(&[VERSION])?).ok()
}
