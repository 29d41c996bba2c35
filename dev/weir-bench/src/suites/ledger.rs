//! The ledger's time for a call, beside the same reads and writes sent straight to Valkey.

use std::ops::Range;
use std::time::Instant;

use futures_util::future::join_all;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client};
use rustix::process::{Resource, getrlimit, setrlimit};
use weir_core::wire;
use weir_e2e::ledger_client::{first_call, lease_call};
use weir_e2e::{Call, Connection, Ledger, Valkey};

use crate::policies::PLENTY;
use crate::table::{Table, median};

const RECORDS: [usize; 2] = [20_000, 200_000];
const BATCHES: [usize; 2] = [50, 500];
const FLEETS: [usize; 2] = [100, 1000];
/// Turns that each contender takes in a round.
const TURNS: usize = 10;
/// About the size of a record with one lease.
const VALUE: [u8; 48] = [7; 48];

pub async fn run(rounds: usize) {
    batches(rounds * TURNS).await;
    crowds(rounds * TURNS).await;
}

fn table(title: &str) -> Table {
    let columns = [
        "",
        "Valkey",
        "Ledger on Valkey",
        "÷ Valkey",
        "Valkey, `fsync`",
        "Ledger on a file",
        "÷ Valkey, `fsync`",
    ];
    Table::new(title, &columns)
}

async fn batches(turns: usize) {
    let mut table = table("One call at a time");
    let contenders = Contenders::start().await;
    let (mut clients, mut stored) = (contenders.connect(1).await, 0);
    for records in RECORDS {
        for first in (stored..records).step_by(BATCHES[1]) {
            clients.time(first..first + BATCHES[1]).await;
        }
        stored = records;
        for batch in BATCHES {
            let mut times = Vec::new();
            for turn in 0..turns {
                let first = turn * batch % records;
                times.push(clients.time(first..first + batch).await);
            }
            table.row(row(format!("{batch} keys of {records}"), &times));
        }
    }
    table.print();
}

async fn crowds(turns: usize) {
    let mut table = table("Every proxy calls at once about one key");
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).expect("room for thousands of connections");
    for proxies in FLEETS {
        let contenders = Contenders::start().await;
        let (mut clients, mut times) = (contenders.connect(proxies).await, Vec::new());
        for _ in 0..=turns {
            times.push(clients.time(0..1).await);
        }
        // The first turn filled the record.
        table.row(row(format!("{proxies} proxies"), &times[1..]));
    }
    table.print();
}

/// Milliseconds for a server and for a ledger: first in memory, then on disk.
type Times = [[f64; 2]; 2];

fn row(name: String, turns: &[Times]) -> Vec<String> {
    let mut cells = vec![name];
    for store in 0..2 {
        let figure = |of: fn([f64; 2]) -> f64| median(turns.iter().map(|times| of(times[store])));
        cells.extend([
            format!("{:.2} ms", figure(|[server, _]| server)),
            format!("{:.2} ms", figure(|[_, ledger]| ledger)),
            format!("{:.1}", figure(|[server, ledger]| ledger / server)),
        ]);
    }
    cells
}

struct Contenders {
    /// Each server beside the ledger that keeps its records as safely.
    pairs: [(Valkey, Ledger); 2],
    _store: Valkey,
}

impl Contenders {
    async fn start() -> Self {
        let store = Valkey::start("").await;
        let durable = "appendonly yes\nappendfsync always\nauto-aof-rewrite-percentage 0";
        Self {
            pairs: [
                (Valkey::start("").await, Ledger::start(&store.url()).await),
                (
                    Valkey::start(durable).await,
                    Ledger::start("ledger.redb").await,
                ),
            ],
            _store: store,
        }
    }

    async fn connect(&self, proxies: usize) -> Clients {
        let mut clients = Clients::default();
        let patient = AsyncConnectionConfig::new().set_response_timeout(None);
        for ((server, ledger), (to_server, to_ledger)) in self.pairs.iter().zip(&mut clients.0) {
            let server = Client::open(server.url()).expect("a URL");
            for _ in 0..proxies {
                let connection = server.get_multiplexed_async_connection_with_config(&patient);
                to_server.push(connection.await.expect("a connection"));
                to_ledger.push(Connection::http1(ledger.address).await);
            }
        }
        clients
    }
}

/// Each proxy's connections to each pair of contenders.
#[derive(Default)]
struct Clients([(Vec<MultiplexedConnection>, Vec<Connection>); 2]);

impl Clients {
    /// Until every proxy has an answer about these keys, from each contender in turn.
    async fn time(&mut self, keys: Range<usize>) -> Times {
        let keys = Vec::from_iter(keys.map(|key| format!("user-{key:036}")));
        let proxies = 0..self.0[0].1.len() as u128;
        let calls = Vec::from_iter(proxies.map(|proxy| call(proxy, &keys)));
        let read = redis::cmd("MGET").arg(&keys).clone();
        let mut write = redis::pipe();
        for key in &keys {
            write.pset_ex(key, &VALUE, 86_400_000);
        }
        let plain = async |server: &mut MultiplexedConnection| {
            read.exec_async(server).await.expect("a read");
            write.exec_async(server).await.expect("a write");
        };
        let lease = async |(ledger, call): (&Connection, &Call)| {
            let reply = ledger.send(call).await;
            assert_eq!(reply.status, 200, "{}", reply.text());
        };
        let mut times = Times::default();
        for ((servers, ledgers), times) in self.0.iter_mut().zip(&mut times) {
            *times = [
                millis(join_all(servers.iter_mut().map(plain))).await,
                millis(join_all(ledgers.iter().zip(&calls).map(lease))).await,
            ];
        }
        times
    }
}

fn call(proxy: u128, keys: &[String]) -> Call {
    let body = first_call(PLENTY as usize, proxy, keys);
    let items = wire::decode(&body).expect("a sound call").len();
    assert_eq!(items, keys.len() + 1, "an item for each key, and a hello");
    lease_call(body)
}

async fn millis(work: impl Future) -> f64 {
    let started = Instant::now();
    work.await;
    started.elapsed().as_secs_f64() * 1e3
}
