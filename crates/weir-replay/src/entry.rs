//! What is kept of a line: the value of each slot after the time, behind its length. An address
//! is its octets and a duration its microseconds; all else is text.

use std::borrow::Cow;
use std::net::IpAddr;

use weir_core::{Attribute, Headers, Request};
use weir_policy::{Amount, Span};

use crate::slots::{Role, Slot};

/// Adds the value that `write` appends, which is nothing if it fails. Envoy accepts no longer
/// header than this keeps.
#[inline]
pub fn append<E>(
    entry: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    let start = entry.len() + 2;
    entry.extend([0; 2]);
    let written = write(entry);
    entry.truncate(start + usize::from(u16::MAX));
    let length = (entry.len() - start) as u16;
    entry[start - 2..start].copy_from_slice(&length.to_le_bytes());
    written
}

#[inline]
pub fn values(mut entry: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = entry.split_first_chunk()?;
        let value;
        (value, entry) = rest.split_at(u16::from_le_bytes(*length).into());
        Some(value)
    })
}

/// Where an entry's values are, and the header that each appears as.
pub struct Layout {
    headers: Vec<Option<String>>,
    ip: Option<usize>,
    route: Option<usize>,
    peer: Option<usize>,
    duration: Option<usize>,
    status: Option<usize>,
}

impl Layout {
    /// The slots that are not `shown` are as if the log had not been read for them.
    pub fn new(slots: &[Slot], shown: impl Fn(&Slot) -> bool) -> Self {
        let position = |role| {
            slots[1..]
                .iter()
                .position(|slot| slot.role == role && shown(slot))
        };
        Self {
            headers: (1..slots.len())
                .map(|index| header(slots, index).filter(|_| shown(&slots[index])))
                .collect(),
            ip: position(Role::Ip),
            route: position(Role::Route),
            peer: position(Role::Peer),
            duration: position(Role::Duration),
            status: position(Role::Status),
        }
    }
}

/// Named keys and costs reach the limiter as headers, whatever their sources in the policy.
pub fn header(slots: &[Slot], index: usize) -> Option<String> {
    let name = match slots[index].role {
        Role::Method => ":method",
        Role::Path => ":path",
        Role::Host => ":authority",
        Role::Status => ":status",
        Role::RetryAfter => "retry-after",
        Role::Key(_) | Role::Cost(_) => return Some(format!("slot-{index}")),
        Role::Parameter { .. }
        | Role::Time
        | Role::Ip
        | Role::Route
        | Role::Peer
        | Role::Duration => return None,
    };
    Some(name.to_owned())
}

/// Stands for both a request and its response.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub layout: &'a Layout,
    pub bytes: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn value(&self, position: Option<usize>) -> Option<&'a [u8]> {
        values(self.bytes)
            .nth(position?)
            .filter(|value| !value.is_empty())
    }

    #[inline]
    pub fn amount(&self, position: Option<usize>) -> Option<Amount> {
        let text = self.value(position)?;
        let add = |sum: u64, byte: &u8| {
            byte.is_ascii_digit()
                .then(|| sum * 10 + u64::from(byte - b'0'))
        };
        let decimal = || Amount::from_f64(str::from_utf8(text).ok()?.parse().ok()?);
        text.iter()
            .try_fold(0, add)
            .map(Amount::units)
            .or_else(decimal)
    }

    #[inline]
    pub fn duration(&self) -> Span {
        let micros = self
            .value(self.layout.duration)
            .and_then(|value| value.try_into().ok());
        Span(micros.map_or(0, u64::from_le_bytes))
    }

    /// Envoy logs status 0, nginx 499 and ALB 460 for a caller who left before any reply.
    pub fn was_answered(&self) -> bool {
        self.layout.status.is_none()
            || !matches!(
                self.value(self.layout.status),
                None | Some(b"0" | b"460" | b"499")
            )
    }
}

impl Headers for Entry<'_> {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let named = self.layout.headers.iter().zip(values(self.bytes));
        named
            .filter(|(_, value)| !value.is_empty())
            .filter_map(|(name, value)| Some((name.as_ref()?.as_bytes(), value)))
    }
}

impl Request for Entry<'_> {
    fn address(&self) -> Option<IpAddr> {
        let octets = self.value(self.layout.ip)?;
        let v6 = || <[u8; 16]>::try_from(octets).ok().map(IpAddr::from);
        <[u8; 4]>::try_from(octets)
            .ok()
            .map(IpAddr::from)
            .or_else(v6)
    }

    fn attribute(&self, attribute: Attribute<'_>) -> Option<Cow<'_, [u8]>> {
        let position = match attribute {
            Attribute::Route => self.layout.route,
            Attribute::Peer => self.layout.peer,
            Attribute::Claim(_) | Attribute::Path(_) => None,
        };
        self.value(position).map(Cow::Borrowed)
    }
}
