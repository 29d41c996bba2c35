//! Takes the payloads out of `application/vnd.amazon.eventstream`. A message is its own length, its
//! headers' length and a checksum, four bytes each; then the headers, the payload and another checksum.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::documents::Documents;

const PRELUDE: usize = 12;
const CHECKSUM: u32 = 4;
/// A longer payload is scanned as it passes, and is not unwrapped.
const LONGEST_KEPT: usize = 64 << 10;

#[derive(Clone, Debug, Default)]
pub(super) struct Frames {
    part: Part,
    /// The prelude or the payload, so far.
    kept: Vec<u8>,
}

/// Each number is of the bytes that are still to come.
#[derive(Clone, Copy, Debug, Default)]
enum Part {
    #[default]
    Prelude,
    Headers {
        left: u32,
        payload: u32,
    },
    Payload {
        left: u32,
        is_kept: bool,
    },
    Checksum {
        left: u32,
    },
    /// The lengths made no sense, so there is no finding the next message.
    Lost,
}

/// An invoked model's own event.
#[derive(Deserialize)]
struct Wrapped {
    bytes: String,
}

fn take<'a>(bytes: &mut &'a [u8], left: &mut u32) -> &'a [u8] {
    let taken;
    (taken, *bytes) = bytes.split_at(bytes.len().min(*left as usize));
    *left -= taken.len() as u32;
    taken
}

impl Frames {
    pub(super) fn feed(&mut self, mut bytes: &[u8], documents: &mut Documents) {
        while !bytes.is_empty() {
            match &mut self.part {
                Part::Prelude => {
                    let mut left = (PRELUDE - self.kept.len()) as u32;
                    self.kept.extend_from_slice(take(&mut bytes, &mut left));
                    if left == 0 {
                        self.part = after_prelude(&self.kept).unwrap_or(Part::Lost);
                        self.kept.clear();
                    }
                }
                Part::Headers { left, payload } => {
                    take(&mut bytes, left);
                    if *left == 0 {
                        documents.restart();
                        self.part = Part::Payload {
                            left: *payload,
                            is_kept: *payload as usize <= LONGEST_KEPT,
                        };
                    }
                }
                Part::Payload { left, is_kept } => {
                    match (take(&mut bytes, left), is_kept) {
                        (piece, true) => self.kept.extend_from_slice(piece),
                        (piece, false) => documents.feed(piece),
                    }
                    if *left == 0 {
                        documents.feed(unwrapped(&self.kept).as_ref().unwrap_or(&self.kept));
                        self.kept.clear();
                        self.part = Part::Checksum { left: CHECKSUM };
                    }
                }
                Part::Checksum { left } => {
                    take(&mut bytes, left);
                    if *left == 0 {
                        self.part = Part::Prelude;
                    }
                }
                Part::Lost => return,
            }
        }
    }
}

fn after_prelude(prelude: &[u8]) -> Option<Part> {
    let [total, headers, _] = prelude.as_chunks().0 else {
        return None;
    };
    let (total, headers) = (u32::from_be_bytes(*total), u32::from_be_bytes(*headers));
    Some(Part::Headers {
        left: headers,
        payload: (total.checked_sub(PRELUDE as u32 + CHECKSUM)?).checked_sub(headers)?,
    })
}

fn unwrapped(payload: &[u8]) -> Option<Vec<u8>> {
    memchr::memmem::find(payload, b"\"bytes\"")?;
    let wrapped: Wrapped = serde_json::from_slice(payload).ok()?;
    STANDARD.decode(wrapped.bytes).ok()
}
