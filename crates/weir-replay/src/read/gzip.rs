//! Unpacks a file if it starts as gzip does, whatever its name.

use std::io::Write;

use flate2::write::MultiGzDecoder;

use crate::{Error, Result};

/// No text starts with this control character.
const GZIP: u8 = 0x1f;

#[derive(Default)]
pub enum Unpacker {
    #[default]
    Unstarted,
    Plain,
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
}

impl Unpacker {
    pub fn feed(
        &mut self,
        name: &str,
        mut chunk: &[u8],
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        if let (Self::Unstarted, Some(first)) = (&self, chunk.first()) {
            *self = match *first {
                GZIP => Self::Gzip(Box::new(MultiGzDecoder::new(Vec::new()))),
                _ => Self::Plain,
            };
        }
        let Self::Gzip(decoder) = self else {
            return take(chunk);
        };
        // Each write unpacks a bounded amount, however well the file is packed.
        while !chunk.is_empty() {
            match decoder.write(chunk).map_err(|_| damaged(name))? {
                0 => return Err(damaged(name)),
                written => chunk = &chunk[written..],
            }
            take(decoder.get_ref())?;
            decoder.get_mut().clear();
        }
        Ok(())
    }

    pub fn finish(&mut self, name: &str, take: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        match std::mem::take(self) {
            Self::Gzip(decoder) => take(&decoder.finish().map_err(|_| damaged(name))?),
            _ => Ok(()),
        }
    }
}

fn damaged(name: &str) -> Error {
    Error(format!(
        "cannot read {name}: its gzip data is damaged or cut short"
    ))
}
