//! What the proxies do by themselves: verdicts on held attempts, timers and calls to the ledger.

use weir_core::host::{NEVER, ProxyEvent};
use weir_core::jobs;

use super::{Event, Simulation};
use crate::network::Packet;
use crate::proxies::WorkerAddress;

impl Simulation {
    pub(super) fn start(&mut self, proxy: u32) {
        self.proxies.start(self.now, proxy);
        self.poll_proxy(proxy);
    }

    /// Must follow every call to a proxy.
    #[inline(always)]
    pub(super) fn poll_proxy(&mut self, index: u32) {
        let replica = &self.proxies.all[index as usize];
        if let Some(proxy) = &replica.proxy
            && (proxy.has_events() || proxy.next_tick() < replica.tick_at)
        {
            self.handle_proxy_events(index);
        }
    }

    #[inline(never)]
    fn handle_proxy_events(&mut self, index: u32) {
        let now = self.now;
        while let Some(event) = self.proxies.get(index).and_then(|it| it.poll_event(now)) {
            match event {
                ProxyEvent::Released(sent, admission) => {
                    if sent.job_send.is_some() {
                        self.counters.waits.record(now - sent.sent_at);
                    }
                    self.end_wait(&sent);
                    self.admit(sent, admission);
                }
                // It was held only while the ledger stored it.
                ProxyEvent::Refused(sent, refusal) if refusal.status == 202 => {
                    self.leave_held();
                    self.counters.held -= 1;
                    self.refuse(sent, &refusal);
                }
                ProxyEvent::Refused(sent, refusal) => {
                    self.end_wait(&sent);
                    self.refuse(sent, &refusal);
                }
                ProxyEvent::LedgerCall { worker, id, body } => {
                    let packet = Packet {
                        worker: WorkerAddress {
                            proxy: index,
                            worker: worker as u32,
                        },
                        incarnation: self.proxies.all[index as usize].incarnation,
                        call: id,
                        body,
                    };
                    match jobs::is_call(id) {
                        true => self.call_about_job(packet),
                        false => self.network.call(now, packet),
                    }
                }
            }
        }
        let replica = &mut self.proxies.all[index as usize];
        let next = replica.proxy.as_ref().map_or(NEVER, |it| it.next_tick());
        if next < replica.tick_at {
            replica.tick_at = next;
            self.events.push(next, Event::Tick(index));
        }
    }

    pub(super) fn tick(&mut self, index: u32) {
        let replica = &mut self.proxies.all[index as usize];
        if replica.tick_at == self.now
            && let Some(proxy) = &mut replica.proxy
        {
            replica.tick_at = NEVER;
            proxy.handle_tick(self.now);
            self.poll_proxy(index);
        }
    }

    pub(super) fn deliver(&mut self) {
        if let Some(reply) = self.network.deliver(self.now) {
            self.receive(&reply);
        }
    }

    pub(super) fn receive(&mut self, reply: &Packet) {
        let replica = &mut self.proxies.all[reply.worker.proxy as usize];
        if reply.incarnation == replica.incarnation
            && let Some(proxy) = &mut replica.proxy
        {
            let worker = reply.worker.worker as usize;
            proxy.handle_ledger_reply(self.now, worker, reply.call, &reply.body);
            self.poll_proxy(reply.worker.proxy);
        }
    }
}
