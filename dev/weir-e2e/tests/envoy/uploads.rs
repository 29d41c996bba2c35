//! Large uploads that wait or are refused.

use std::cell::Cell;

use tokio::time::sleep;
use weir_e2e::{Call, Connection, Gate, Plan, Script, eventually};

use crate::support::{Pending, ms, output, python_client, with_status};

const POLICY: &str = "
limits:
  - { name: pool, match: { path: /pool }, concurrency: { limit: 2 }, queue: { wait: 2m } }
  - { name: none, match: { path: /none }, fixed_window: { limit: 0, window: 1h } }";

#[tokio::test]
async fn waiting_uploads_hold_a_megabyte_each_and_do_not_stall_their_connection() {
    let proxy = Plan::new(POLICY).await.start().await;
    proxy.upstream.stop_recording();
    let upload = Call::post("/pool", vec![b'x'; 20_000_000]);
    let (gate, mut occupants) = (Gate::default(), Pending::default());
    let slow = proxy
        .upstream
        .script(Call::get("/pool"), Script::ok().wait(&gate));
    let shared = Connection::http2(proxy.address).await;
    (0..2).for_each(|_| occupants.send(&shared, &slow));
    proxy.upstream.until_in_flight(2).await;

    let before = proxy.envoy.heap_bytes().await;
    let (mut together, mut apart) = (Pending::default(), Pending::default());
    (0..12).for_each(|_| together.send(&shared, &upload));
    for _ in 12..40 {
        apart.send(&Connection::http2(proxy.address).await, &upload);
    }
    proxy.until_stat("pool", "waiting", 40).await;
    let received = Cell::new(0);
    eventually("the uploads to pause", async || {
        sleep(ms(300)).await;
        let now = proxy
            .envoy
            .stat("http.traffic.downstream_cx_rx_bytes_total")
            .await;
        received.replace(now) == now
    })
    .await;
    let grown = proxy.envoy.heap_bytes().await.saturating_sub(before);
    println!("40 waiting uploads hold {} MiB", grown >> 20);
    assert!(grown < 48 << 20, "{} MiB", grown >> 20);

    drop(apart);
    proxy.until_stat("pool", "waiting", 12).await;
    gate.open();
    assert_eq!(with_status(200, &together.replies().await), 12);
}

#[tokio::test]
async fn urllib_reads_the_refusal_of_a_large_upload_that_is_refused_on_arrival() {
    let mut plan = Plan::new(POLICY).await;
    plan.launch.workers = 1;
    let proxy = plan.start().await;
    let mut urllib = python_client("upload_with_urllib.py", &proxy);
    assert_eq!(output(urllib.args(["/none", "/free"])).await, "429\n200\n");
}
