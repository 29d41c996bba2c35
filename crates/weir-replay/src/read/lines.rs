//! Cuts chunks of bytes into lines, whichever way they end.

use crate::Result;
use crate::format::LONGEST_LINE;

#[derive(Default)]
pub struct Lines {
    /// The start of a line that the last chunk did not finish. It stops growing past the limit.
    partial: Vec<u8>,
    after_return: bool,
}

impl Lines {
    pub fn feed(
        &mut self,
        mut chunk: &[u8],
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        while let Some(&first) = chunk.first() {
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                chunk = &chunk[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', chunk) else {
                self.keep(chunk);
                break;
            };
            if self.partial.is_empty() {
                take(&chunk[..end])?;
            } else {
                self.keep(&chunk[..end]);
                self.finish(&mut take)?;
            }
            self.after_return = chunk[end] == b'\r';
            chunk = &chunk[end + 1..];
        }
        Ok(())
    }

    pub fn finish(&mut self, take: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        self.after_return = false;
        let taken = if self.partial.is_empty() {
            Ok(())
        } else {
            take(&self.partial)
        };
        self.partial.clear();
        taken
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = LONGEST_LINE + 1 - self.partial.len();
        self.partial
            .extend_from_slice(&bytes[..bytes.len().min(room)]);
    }
}
