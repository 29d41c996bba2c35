use std::fs::{read, read_dir, write};

use weir_core::{Action, Instant, Limiter, MemoryCells, Now, PlainRequest, Setup, wire};
use weir_ledger_core::MemoryLedger;
use weir_policy::Span;

#[test]
fn no_seed_or_past_find_breaks_its_target() {
    let mut count = 0;
    for folder in read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/inputs")).unwrap() {
        let folder = folder.unwrap();
        let target = weir_fuzz::target(folder.file_name().to_str().unwrap()).unwrap();
        for input in read_dir(folder.path()).unwrap() {
            let path = input.unwrap().path();
            println!("{}", path.display());
            target(&read(path).unwrap());
            count += 1;
        }
    }
    assert!(count >= 6);
}

/// A seed of another format would take the fuzzer no further than the first byte.
#[test]
fn the_ledgers_seeds_are_in_its_present_format() {
    let path = |name| format!("{}/inputs/ledger/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("WEIR_BLESS").is_some() {
        let call = first_call();
        let grants = MemoryLedger::default().handle(&call, Span::secs(1_800_000_000));
        write(path("grants"), grants.unwrap()).unwrap();
        write(path("ask"), call).unwrap();
    }
    let advice = "renew the seeds with WEIR_BLESS=1 cargo test -p weir-fuzz seeds";
    wire::decode(&read(path("ask")).unwrap()).expect(advice);
    wire::decode_answers(&read(path("grants")).unwrap()).expect(advice);
}

/// An ask for each kind that a fleet can share, and a hello.
fn first_call() -> Vec<u8> {
    let policy = "{ name: seed, fleet: { cluster: ledger }, limits: [
        { name: a, token_bucket: { rate: 5/s } }, { name: b, leaky_bucket: { rate: 5/s } },
        { name: c, fixed_window: { limit: 500, window: 1mo } },
        { name: d, sliding_window: { limit: 5, window: 1m } }, { name: e, concurrency: { limit: 5 } }] }";
    let policy = weir_policy::parse(policy).unwrap();
    let mut limiter = Limiter::new(policy, Setup::default(), MemoryCells::default());
    let now = Now {
        monotonic: Instant(1),
        wall: Span::ZERO,
    };
    limiter.handle_request(now, 0, &PlainRequest::default());
    limiter.handle_tick(now);
    loop {
        if let Action::Call { body, .. } = limiter.poll_action().unwrap()
            && wire::decode(&body).unwrap().len() > 5
        {
            return body;
        }
    }
}
