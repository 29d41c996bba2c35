//! What a shared limit costs: Weir's leases beside a call to Limitador for each request.
//!
//! Each turn starts its own processes, since leases are renewed and handed back in the
//! background, which would be charged to whoever came next.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::Command;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use weir_e2e::{Ledger, Operator, Plan, Process, Proxy, StoreKind, Valkey, eventually, tools};

use self::Stack::{Bare, Floor, Limitador, Native, Weir, WeirWithBlocks};
use crate::contender::Contender;
use crate::cores::{self, Side};
use crate::load::Load;
use crate::nginx::Nginx;
use crate::policies::{PLENTY, per_key, policy, with};
use crate::table::{Table, median};

#[derive(Clone, Copy, PartialEq)]
enum Stack {
    Bare,
    /// The least that a Wasm filter costs. It limits nothing.
    Floor,
    /// With the name of its storage.
    Limitador(&'static str),
    Weir(StoreKind),
    /// Weir as the native module.
    Native(StoreKind),
    /// With other callers blocked.
    WeirWithBlocks(StoreKind),
}

struct Case {
    title: &'static str,
    keys: u64,
    /// A fixed window, which is the kind that Limitador has.
    limit: u32,
    window_seconds: u32,
    /// Seconds for Weir to warm up, and then to be measured.
    weir_seconds: (u32, u32),
    stacks: &'static [Stack],
}

/// Bare Envoy and the peer come first, since the others are compared with them.
const STACKS: [Stack; 5] = [Bare, DIRECT, CACHED, ON_VALKEY, NATIVE];
const NATIVE: Stack = Native(StoreKind::Valkey);
const ON_VALKEY: Stack = Weir(StoreKind::Valkey);
const DIRECT: Stack = Limitador("direct");
const CACHED: Stack = Limitador("cached");

const CASES: [Case; 4] = {
    let base = Case {
        title: "A shared limit, with one hot key",
        keys: 1,
        limit: PLENTY,
        window_seconds: 3600,
        weir_seconds: (1, 1),
        stacks: &STACKS,
    };
    [
        // Leases grow for some seconds, and are then renewed about every six.
        Case {
            title: "A shared limit, with 10,000 keys under it",
            keys: 10_000,
            weir_seconds: (6, 6),
            stacks: &[Bare, DIRECT, CACHED, ON_VALKEY, NATIVE, Floor],
            ..base
        },
        Case { ..base },
        Case {
            title: "A shared limit of 1,000 a second, with one key far over it",
            limit: 1000,
            window_seconds: 1,
            ..base
        },
        Case {
            title: "A shared limit, with every key new",
            keys: 100_000_000,
            stacks: &[
                Bare,
                DIRECT,
                CACHED,
                ON_VALKEY,
                NATIVE,
                Weir(StoreKind::File),
            ],
            ..base
        },
    ]
};

const BLOCKS: Case = Case {
    title: "10,000 keys, with and without 10,000 other callers blocked",
    stacks: &[
        Bare,
        DIRECT,
        ON_VALKEY,
        WeirWithBlocks(StoreKind::Valkey),
        Weir(StoreKind::File),
        WeirWithBlocks(StoreKind::File),
        Weir(StoreKind::Cluster),
        WeirWithBlocks(StoreKind::Cluster),
    ],
    ..CASES[0]
};

pub async fn run(rounds: usize) {
    compare(&CASES, rounds).await;
}

pub async fn blocks(rounds: usize) {
    compare(&[BLOCKS], rounds).await;
}

async fn compare(cases: &[Case], rounds: usize) {
    let nginx = Nginx::start(&[]).await;
    for case in cases {
        let columns = [
            "",
            "Requests/s",
            "÷ bare",
            "÷ Limitador",
            "Proxy",
            "Service",
            "Store",
            "Added CPU",
            "÷ Limitador",
        ];
        let mut table = Table::new(case.title, &columns);
        let mut results = Vec::new();
        for _ in 0..rounds {
            let mut round = Vec::new();
            for &stack in case.stacks {
                round.push(turn(stack, case, &nginx).await);
            }
            results.push(round);
        }
        for (index, stack) in case.stacks.iter().enumerate() {
            table.row(row(&stack.name(), index, &results));
        }
        table.print();
    }
}

struct Turn {
    throughput: f64,
    /// Microseconds for each request in the proxy, the service and the store.
    cpu: [f64; 3],
}

/// Each figure is a median over rounds. Ratios are taken within a round.
fn row(name: &str, own: usize, rounds: &[Vec<Turn>]) -> Vec<String> {
    let (bare, peer) = (0, 1);
    let figure = |of: &dyn Fn(&[Turn]) -> f64| median(rounds.iter().map(|round| of(round)));
    let added =
        |round: &[Turn], index: usize| round[index].cpu.iter().sum::<f64>() - round[bare].cpu[0];
    let against = |other: usize| figure(&|round| round[own].throughput / round[other].throughput);
    let mut cells = vec![
        name.to_owned(),
        format!("{:.0}", figure(&|round| round[own].throughput)),
        format!("{:.2}", against(bare)),
        format!("{:.2}", against(peer)),
    ];
    cells.extend((0..3).map(|part| format!("{:.1} µs", figure(&|round| round[own].cpu[part]))));
    cells.extend([
        format!("{:.1} µs", figure(&|round| added(round, own))),
        format!(
            "{:.2}",
            figure(&|round| added(round, own) / added(round, peer))
        ),
    ]);
    cells
}

async fn turn(stack: Stack, case: &Case, nginx: &Nginx) -> Turn {
    let (proxy, service, store) = stack.start(case, nginx.address).await;
    let stores = store.iter().map(|store| store.process.pid());
    let pids: [Vec<_>; 3] = [
        vec![proxy.envoy.pid()],
        service.iter().map(Process::pid).collect(),
        stores.collect(),
    ];
    cores::pin(proxy.envoy.pid(), Side::Proxy { workers: 1 });
    pids[1..]
        .iter()
        .flatten()
        .for_each(|&pid| cores::pin(pid, Side::Load));
    let cpu = || {
        (pids.each_ref()).map(|pids| pids.iter().copied().map(cores::cpu_time).sum::<Duration>())
    };

    let (warm_up, length) = match stack {
        Weir(_) | Native(_) | WeirWithBlocks(_) => case.weir_seconds,
        _ => (1, 1),
    };
    let load = Load {
        keys: case.keys,
        ..Load::default()
    };
    let (mut next_key, mut before) = (0, cpu());
    let (mut answered, mut refused, mut seconds) = (0, 0, 0.0);
    for second in 0..warm_up + length {
        if second == warm_up {
            (before, answered, refused, seconds) = (cpu(), 0, 0, 0.0);
        }
        let sent = load.send(proxy.address, next_key).await;
        // The keys of the requests that were in flight are no longer new.
        next_key += sent.answered + 64;
        answered += sent.answered;
        refused += sent.refused;
        seconds += sent.seconds;
    }
    let after = cpu();
    let is_overloaded = stack != Stack::Bare && case.limit < PLENTY;
    let as_meant = if is_overloaded {
        refused > 0 && refused < answered
    } else {
        refused == 0
    };
    assert!(as_meant, "{} refused {refused} of {answered}", stack.name());
    let each = |part: usize| {
        after[part].saturating_sub(before[part]).as_secs_f64() * 1e6 / answered as f64
    };
    Turn {
        throughput: answered as f64 / seconds,
        cpu: [0, 1, 2].map(each),
    }
}

impl Stack {
    fn name(self) -> String {
        let on = |store| match store {
            StoreKind::Valkey => "",
            StoreKind::File => ", on a file",
            StoreKind::Cluster => ", on a cluster",
        };
        match self {
            Self::Bare => "Bare Envoy".into(),
            Self::Floor => "Floor filter".into(),
            Self::Limitador("direct") => "Limitador".into(),
            Self::Limitador(_) => "Limitador, cached".into(),
            Self::Weir(store) => format!("Weir{}", on(store)),
            Self::Native(store) => format!("Weir, native{}", on(store)),
            Self::WeirWithBlocks(store) => format!("Weir{}, 10,000 blocked", on(store)),
        }
    }

    /// The proxy, its service and that one's store. A failed call refuses, so that it is noticed.
    async fn start(
        self,
        case: &Case,
        upstream: SocketAddr,
    ) -> (Proxy, Option<Process>, Vec<Valkey>) {
        let kind = match self {
            Self::Bare | Self::Floor => StoreKind::File,
            Self::Limitador(_) => StoreKind::Valkey,
            Self::Weir(kind) | Self::Native(kind) | Self::WeirWithBlocks(kind) => kind,
        };
        let (store, location) = kind.start("", "").await;
        let (proxy, service) = match self {
            Self::Bare | Self::Floor => {
                let contender = if self == Bare {
                    Contender::Bare
                } else {
                    Contender::Floor
                };
                let proxy = contender.start(1, |options| options.upstream = upstream.into());
                return (proxy.await, None, store);
            }
            Self::Limitador(storage) => limitador(case, &location, storage, upstream).await,
            _ => weir(case, &location, self, upstream).await,
        };
        (proxy, Some(service), store)
    }
}

async fn weir(case: &Case, store: &str, stack: Stack, upstream: SocketAddr) -> (Proxy, Process) {
    let window = json!({ "limit": case.limit, "window": format!("{}s", case.window_seconds) });
    let fleet = json!({ "cluster": "ledger", "timeout": "2s", "on_failure": "closed" });
    let policy = with(
        policy([per_key("fixed_window", window)]),
        json!({ "fleet": fleet }),
    );
    let ledgers = [
        Ledger::start_with(store, |weir| _ = weir.envs(Operator::ENVIRONMENT))
            .await
            .expect("a ledger"),
    ];
    let plan = Plan::in_fleet(&policy.to_string(), &ledgers, upstream).await;
    let [ledger] = ledgers;
    let contender = match (stack, Contender::Weir(policy.clone())) {
        (Native(_), weir) => weir.native(),
        (_, weir) => weir,
    };
    let proxy = contender.adapt(plan, 1).start().await;
    if let WeirWithBlocks(_) = stack {
        let operator = Operator::of(ledger.address, &policy.to_string()).await;
        let block = |n| {
            operator.post(
                "blocks",
                json!({ "keys": { "key": format!("blocked-{n}") } }),
            )
        };
        for first in (0..10_000).step_by(50) {
            let replies = join_all((first..first + 50).map(block)).await;
            assert!(
                replies.iter().all(|reply| reply.status == 200),
                "{replies:?}"
            );
        }
    }
    (proxy, ledger.process)
}

async fn limitador(
    case: &Case,
    store: &str,
    storage: &str,
    upstream: SocketAddr,
) -> (Proxy, Process) {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, tools::free_port()));
    let binary = std::env::var_os("WEIR_LIMITADOR").expect("WEIR_LIMITADOR, from xtask");
    let mut command = Command::new(binary);
    command.args([&address.to_string(), store, storage]);
    command.args([case.limit, case.window_seconds].map(|number| number.to_string()));
    let service = Process::spawn(command);
    eventually("Limitador", async || TcpStream::connect(address).is_ok()).await;

    let mut plan = Plan::with("limits: []", |options| options.upstream = upstream.into()).await;
    // The upstream's cluster for gRPC, at another port.
    let mut cluster = plan.bootstrap["static_resources"]["clusters"][1].clone();
    cluster["name"] = "limitador".into();
    let member = &mut cluster["load_assignment"]["endpoints"][0]["lb_endpoints"][0];
    member["endpoint"]["address"]["socket_address"]["port_value"] = address.port().into();
    plan.add_cluster(cluster);
    let key = json!({ "request_headers": { "header_name": "x-key", "descriptor_key": "key" } });
    plan.manager()["route_config"]["virtual_hosts"][0]["rate_limits"] =
        json!([{ "actions": [key] }]);
    (Contender::ratelimit().adapt(plan, 1).start().await, service)
}
