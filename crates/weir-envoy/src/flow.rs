//! What Envoy does with a stream after a callback. It is returned, not called, because resuming or
//! answering a stream can end it on the spot.

use std::borrow::Cow;

use weir_core::Reply;
use weir_core::jobs::JobReply;

#[derive(Debug)]
#[must_use]
pub enum Flow {
    /// Passes on what has come, and all that was paused.
    Continue,
    /// Pauses with back-pressure, so that Envoy's buffer limit refuses nothing. At the headers, no
    /// more is shown until the request resumes. At a chunk, further chunks are shown one by one.
    Hold,
    /// Pauses, and shows further chunks. At the headers, the Wasm plugin needs
    /// `allow_on_headers_stop_iteration` for this. At a chunk, the next is shown together with it,
    /// and past its buffer limit Envoy answers 413.
    Buffer,
    /// Answers the request. Its response callbacks may or may not follow.
    Reply(Box<LocalReply>),
}

#[derive(Clone, Copy, Debug)]
pub enum Phase {
    Headers,
    Body,
    Trailers,
}

impl Flow {
    /// What a callback returns to Envoy. Both ABIs use the numbers of its filter statuses.
    #[inline]
    pub fn status(&self, phase: Phase) -> u32 {
        match (self, phase) {
            (Self::Continue, _) => 0,
            (Self::Buffer, _) | (_, Phase::Trailers) => 1,
            (Self::Hold | Self::Reply(_), Phase::Body) => 2,
            (Self::Hold | Self::Reply(_), Phase::Headers) => 4,
        }
    }

    #[inline]
    pub fn is_paused(&self) -> bool {
        matches!(self, Self::Hold | Self::Buffer)
    }
}

#[derive(Debug)]
pub struct LocalReply {
    pub status: u16,
    /// Names are in lower case. Envoy sets `content-length`.
    pub headers: Vec<(Cow<'static, str>, Vec<u8>)>,
    pub body: Vec<u8>,
}

impl From<LocalReply> for Flow {
    fn from(reply: LocalReply) -> Self {
        Self::Reply(Box::new(reply))
    }
}

impl From<Reply> for Flow {
    fn from(reply: Reply) -> Self {
        let headers = reply.headers.into_iter();
        Self::from(LocalReply {
            status: reply.status,
            headers: headers.map(|(name, value)| (name, value.into())).collect(),
            body: reply.body.into(),
        })
    }
}

impl From<JobReply> for Flow {
    fn from(reply: JobReply) -> Self {
        let own = |name: &[u8]| String::from_utf8_lossy(name).into_owned().into();
        let headers = reply.message.headers.iter();
        Self::from(LocalReply {
            status: reply.status,
            headers: headers
                .map(|(name, value)| (own(name), value.to_vec()))
                .collect(),
            body: reply.message.body,
        })
    }
}
