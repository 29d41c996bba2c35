//! Jobs come and run while ledgers and proxies are killed at random moments.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::rig::{JobRig, STATE};
use crate::{Call, Connection, Script, eventually};

const CALLERS: usize = 4;

#[derive(Debug, Default)]
pub struct Kills {
    /// Jobs that got 202. Each ends as one of the next three.
    pub accepted: usize,
    pub done: usize,
    pub interrupted: usize,
    /// Not found, or with any other outcome, or with a response that is not its own.
    pub lost: usize,
    pub ran_twice: usize,
}

/// One in `proxy_every` of the kills is of a proxy.
pub async fn kills(rig: &mut JobRig, count: usize, proxy_every: usize, seed: u64) -> Kills {
    let service = Duration::from_millis(150);
    (rig.upstream).answer(move |seen| Script::ok().sleep(service).data(seen.body.clone()));
    let (stop, stopped) = watch::channel(false);
    let submit = |caller| tokio::spawn(submit(caller, rig.addresses.clone(), stopped.clone()));
    let callers = Vec::from_iter((0..CALLERS).map(submit));
    let mut rng = fastrand::Rng::with_seed(seed);
    for kill in 1..=count {
        // A kill proves little unless jobs are under way.
        eventually("a job to run", async || rig.upstream.in_flight() > 0).await;
        sleep(Duration::from_millis(rng.u64(..1000))).await;
        if kill % proxy_every == 0 {
            rig.restart_proxy(rng.usize(..rig.proxies.len())).await;
        } else {
            let index = rng.usize(..rig.ledgers.len());
            rig.ledgers[index].restart().await;
        }
    }
    stop.send_replace(true);

    let mut kills = Kills::default();
    let mut accepted = Vec::new();
    for caller in callers {
        accepted.extend(caller.await.expect("a caller"));
    }
    rig.until_idle("bulk").await;
    for (user, location, body) in accepted {
        let outcome = rig.outcome(&user, &location).await;
        kills.accepted += 1;
        *match outcome.header(STATE) {
            Some("done") if outcome.text() == body => &mut kills.done,
            Some("interrupted") => &mut kills.interrupted,
            _ => &mut kills.lost,
        } += 1;
    }
    let mut runs = BTreeMap::new();
    for seen in rig.upstream.take_seen() {
        *runs.entry(seen.body).or_insert(0) += 1;
    }
    kills.ran_twice = runs.values().filter(|runs| **runs > 1).count();
    kills
}

/// The user, location and body of each job that got 202. No request is sent twice.
async fn submit(
    caller: usize,
    proxies: Vec<SocketAddr>,
    stopped: watch::Receiver<bool>,
) -> Vec<(String, String, String)> {
    let (user, mut accepted) = (format!("caller-{caller}"), Vec::new());
    for (number, proxy) in proxies.iter().cycle().enumerate() {
        if *stopped.borrow() {
            break;
        }
        let body = format!("{user} {number}");
        let call = Call::post("/bulk", body.clone()).header("x-user", &user);
        let reply = async {
            Connection::try_http1(*proxy)
                .await?
                .try_open(&call)
                .await
                .ok()
        };
        if let Some(reply) = reply.await.filter(|it| it.head.status == 202) {
            let location = reply.head.header("location").expect("a location");
            accepted.push((user.clone(), location.into(), body));
        }
        sleep(Duration::from_millis(100)).await;
    }
    accepted
}
