//! An allocator that keeps small freed blocks in a free list for each size, and leaves the rest to
//! the standard one, which splits and merges every block.
//!
//! It pays for itself on refusals, which build a reply and a log line out of many small blocks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

const STEP: usize = 32;
const SIZES: usize = 32;
/// For each size, so that under 2 MiB is ever kept.
const MAX_KEPT: u32 = 100;

pub struct Recycling;

/// Free blocks of one size. Each begins with the address of the next.
struct FreeList {
    first: Cell<*mut u8>,
    count: Cell<u32>,
}

thread_local! {
    static FREE_LISTS: [FreeList; SIZES] = const {
        [const { FreeList { first: Cell::new(std::ptr::null_mut()), count: Cell::new(0) } }; SIZES]
    };
}

/// Gives the free list for a layout, if it has one, and the layout of the block that serves it.
fn with_free_list<R>(layout: Layout, action: impl FnOnce(Option<&FreeList>, Layout) -> R) -> R {
    let index = layout.size().saturating_sub(1) / STEP;
    FREE_LISTS.with(|lists| {
        let block = Layout::from_size_align((index + 1) * STEP, align_of::<u64>());
        match (lists.get(index), block) {
            (Some(list), Ok(block)) if layout.align() <= block.align() => action(Some(list), block),
            _ => action(None, layout),
        }
    })
}

// SAFETY: a block comes from `System` with the layout that `with_free_list` gives, which covers the one
// asked for and has room for an address, and it goes back with the same. A block in a free list has no other owner.
unsafe impl GlobalAlloc for Recycling {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        with_free_list(layout, |list, block| match list {
            Some(FreeList { first, count }) if count.get() > 0 => {
                count.set(count.get() - 1);
                first.replace(unsafe { first.get().cast::<*mut u8>().read() })
            }
            _ => unsafe { System.alloc(block) },
        })
    }

    #[inline(never)]
    unsafe fn dealloc(&self, freed: *mut u8, layout: Layout) {
        with_free_list(layout, |list, block| match list {
            Some(FreeList { first, count }) if count.get() < MAX_KEPT => {
                count.set(count.get() + 1);
                unsafe { freed.cast::<*mut u8>().write(first.replace(freed)) };
            }
            _ => unsafe { System.dealloc(freed, block) },
        });
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if layout.size().min(size) > STEP * SIZES {
            // A large block may grow in place.
            return unsafe { System.realloc(old, layout, size) };
        }
        let new = unsafe { self.alloc(Layout::from_size_align_unchecked(size, layout.align())) };
        if !new.is_null() {
            unsafe {
                new.copy_from_nonoverlapping(old, layout.size().min(size));
                self.dealloc(old, layout);
            }
        }
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_never_overlap() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut held = Vec::new();
        for step in 0..40_000u32 {
            // In turn it grows and shrinks, so that lists both fill and run dry.
            if held.is_empty() || (random.u8(..10) == 0) == (step / 10_000 % 2 == 1) {
                let layout =
                    Layout::from_size_align(random.usize(1..1200), 1 << random.u8(..6)).unwrap();
                let (block, fill) = (unsafe { Recycling.alloc(layout) }, random.u8(..));
                assert_eq!(block.addr() % layout.align(), 0);
                unsafe { block.write_bytes(fill, layout.size()) };
                held.push((block, layout, fill));
            } else {
                let (block, layout, fill) = held.swap_remove(random.usize(..held.len()));
                let resized =
                    Layout::from_size_align(random.usize(1..1200), layout.align()).unwrap();
                let block = unsafe { Recycling.realloc(block, layout, resized.size()) };
                let kept = layout.size().min(resized.size());
                assert_eq!(
                    unsafe { std::slice::from_raw_parts(block, kept) },
                    vec![fill; kept]
                );
                unsafe { Recycling.dealloc(block, resized) };
            }
        }
        let fullest = FREE_LISTS.with(|all| all.iter().map(|list| list.count.get()).max());
        assert_eq!(fullest, Some(MAX_KEPT));
    }
}
