//! The whole suite runs on both cell stores.

use weir_core::store::{
    Cell, CellStore, Env, Layout, MemoryData, NoRoom, Pages, Shared, Slot, Transaction,
};
use weir_core::{Admission, Limiter, MemoryCells};

/// Set to run on pages, as in Envoy, rather than on sharded memory.
const ON_PAGES: &str = "WEIR_TEST_PAGES";

pub enum AnyStore {
    Memory(MemoryCells),
    Pages(Pages<MemoryData>, MemoryData),
}

impl AnyStore {
    fn pages(data: MemoryData) -> Self {
        Self::Pages(Pages::new(data.clone()), data)
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Memory(cells) => cells.size(),
            Self::Pages(_, data) => data.size(),
        }
    }
}

impl Default for AnyStore {
    fn default() -> Self {
        match std::env::var_os(ON_PAGES) {
            Some(_) => Self::pages(MemoryData::default()),
            None => Self::Memory(MemoryCells::default()),
        }
    }
}

impl Clone for AnyStore {
    fn clone(&self) -> Self {
        match self {
            Self::Memory(cells) => Self::Memory(cells.clone()),
            Self::Pages(_, data) => Self::pages(data.clone()),
        }
    }
}

macro_rules! either {
    ($store:ident.$($call:tt)*) => {
        match $store {
            Self::Memory(cells) => cells.$($call)*,
            Self::Pages(cells, _) => cells.$($call)*,
        }
    };
}

impl CellStore for AnyStore {
    fn shared(&self) -> Shared {
        either!(self.shared())
    }

    fn open(&mut self, layout: &Layout<'_>) {
        either!(self.open(layout))
    }

    fn transact<'a>(
        &mut self,
        env: &Env<'_>,
        transaction: &mut impl Transaction<'a>,
    ) -> Result<bool, NoRoom> {
        either!(self.transact(env, transaction))
    }

    fn update<R>(
        &mut self,
        env: &Env<'_>,
        slot: Slot<'_>,
        change: impl FnMut(&mut Cell) -> R,
    ) -> R {
        either!(self.update(env, slot, change))
    }

    fn read(&mut self, env: &Env<'_>, slot: Slot<'_>) -> Cell {
        either!(self.read(env, slot))
    }
}

#[test]
fn every_test_passes_on_pages_too() {
    let run = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--skip", "every_test_passes_on_pages_too"])
        .env(ON_PAGES, "1")
        .output()
        .unwrap();
    assert!(
        run.status.success(),
        "{}",
        String::from_utf8_lossy(&run.stdout)
    );
}

/// A native host moves limiters and requests between threads.
const _: fn() = || {
    fn is_send<T: Send>() {}
    is_send::<(Limiter, Limiter<Pages<MemoryData>>, Admission)>();
};
