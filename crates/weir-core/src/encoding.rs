//! Values as bytes, in the postcard format.

use serde::Serialize;

/// Replaces `bytes` with the value's, keeping their allocation.
pub(crate) fn encode(value: &impl Serialize, bytes: &mut Vec<u8>) {
    bytes.clear();
    append(value, bytes);
}

pub(crate) fn append(value: &impl Serialize, bytes: &mut Vec<u8>) {
    let _ = postcard::serialize_with_flavor(value, Appending(bytes));
}

/// Values come a few bytes at a time, and in Wasm each bulk copy is a slow call out of the module.
struct Appending<'a>(&'a mut Vec<u8>);

const LONGEST_NUMBER: usize = 10;

impl postcard::ser_flavors::Flavor for Appending<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        if bytes.len() > LONGEST_NUMBER {
            self.0.extend_from_slice(bytes);
        } else {
            bytes.iter().for_each(|&byte| self.0.push(byte));
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
