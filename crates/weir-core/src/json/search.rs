//! Finding the next byte of interest.

/// Splits `bytes` before the first `a` or `b`; the second half is empty if there is none.
///
/// Most strings in a reply are a few bytes long, so this must inline, and it reads 64 bits at a
/// time where `memchr` reads 32 in Wasm.
#[inline(always)]
pub(crate) fn split_at_either(bytes: &[u8], a: u8, b: u8) -> (&[u8], &[u8]) {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Exact for the lowest byte that matches, which is the only one read.
    let matches = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    let mut rest = bytes;
    let offset = loop {
        let Some((word, tail)) = rest.split_first_chunk() else {
            let found = rest.iter().position(|&byte| byte == a || byte == b);
            break found.unwrap_or(rest.len());
        };
        let word = u64::from_le_bytes(*word);
        let found = matches(word, a) | matches(word, b);
        if found != 0 {
            break found.trailing_zeros() as usize / 8;
        }
        rest = tail;
    };
    bytes
        .split_at_checked(bytes.len() - rest.len() + offset)
        .unwrap_or((bytes, &[]))
}
