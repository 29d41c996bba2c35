//! One configuration on one thread. A reload makes a new root, and the old one lives until its
//! streams have ended.

use std::cell::RefCell;
use std::rc::Rc;

use proxy_wasm::hostcalls;
use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{Action, ContextType, LogLevel};
use weir_core::Setup;
use weir_core::store::Pages;

use crate::attributes::property;
use crate::shared_data::{EnvoyData, Limiter};
use crate::stream::Stream;
use crate::system;
use crate::worker::Worker;

/// The `root_id` of a plugin that serves the report and limits nothing.
const REPORT_ROOT: &[u8] = b"weir-report";

/// Envoy nests the replies of one callback on its native stack, which a few hundred overflow.
const ANSWERS_PER_CALL: usize = 48;

pub struct Root {
    id: u32,
    worker: Option<Rc<RefCell<Worker>>>,
    serves_report: bool,
}

impl Root {
    pub fn new(id: u32) -> Self {
        Self {
            id,
            worker: None,
            serves_report: false,
        }
    }

    fn limiter(&self) -> Result<Limiter, String> {
        let text = self.get_plugin_configuration().unwrap_or_default();
        let text = str::from_utf8(&text).map_err(|_| "the policy is not UTF-8 text")?;
        let policy = weir_policy::parse(text).map_err(|errors| {
            let errors: Vec<_> = errors.iter().map(ToString::to_string).collect();
            format!("the policy is invalid: {}", errors.join("; "))
        })?;
        let plugin_name = property(&["plugin_name"]).unwrap_or_default();
        let digest_key = system::variable("WEIR_DIGEST_KEY");
        if policy.fleet.is_some() && digest_key.is_none() {
            return Err("a policy with `fleet` needs WEIR_DIGEST_KEY in the VM's environment, the same in every proxy".into());
        }
        let setup = Setup {
            default_name: &String::from_utf8_lossy(&plugin_name),
            digest_key: digest_key.as_deref(),
            seed: system::random().ok_or("the host gives no random numbers")?,
            reporting: !self.serves_report,
            heartbeats: true,
            answers_per_call: Some(ANSWERS_PER_CALL),
        };
        Ok(Limiter::new(policy, setup, Pages::new(EnvoyData)))
    }

    fn with_worker(&self, action: impl FnOnce(&mut Worker)) {
        if let Some(worker) = &self.worker {
            action(&mut worker.borrow_mut());
        }
    }
}

impl Context for Root {
    fn on_http_call_response(&mut self, token: u32, header_count: usize, length: usize, _: usize) {
        self.with_worker(|worker| worker.read_ledger_answer(token, header_count, length));
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.with_worker(Worker::retire);
    }
}

impl RootContext for Root {
    fn on_configure(&mut self, _: usize) -> bool {
        self.serves_report = property(&["plugin_root_id"]).as_deref() == Some(REPORT_ROOT);
        match self.limiter() {
            Ok(limiter) => self.worker = Some(Rc::new(RefCell::new(Worker::new(self.id, limiter)))),
            Err(message) => drop(hostcalls::log(LogLevel::Error, &format!("weir: {message}"))),
        }
        if !self.serves_report {
            // A proxy makes itself known to its fleet before any request comes.
            self.with_worker(|worker| {
                let now = worker.clock.now();
                worker.follow_up(now);
            });
        }
        self.worker.is_some()
    }

    fn on_tick(&mut self) {
        self.with_worker(Worker::tick);
    }

    fn on_queue_ready(&mut self, queue: u32) {
        self.with_worker(|worker| worker.read_mailbox(queue));
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, id: u32) -> Option<Box<dyn HttpContext>> {
        let worker = self.worker.clone()?;
        Some(if self.serves_report {
            Box::new(ReportRequest(worker))
        } else {
            Box::new(Stream::new(id, worker))
        })
    }
}

struct ReportRequest(Rc<RefCell<Worker>>);

impl Context for ReportRequest {}

impl HttpContext for ReportRequest {
    fn on_http_request_headers(&mut self, _: usize, _: bool) -> Action {
        let mut worker = self.0.borrow_mut();
        let now = worker.clock.now();
        let body = serde_json::to_vec(&worker.limiter.report(now)).unwrap_or_default();
        let headers = vec![
            ("content-type", "application/json"),
            ("cache-control", "no-store"),
        ];
        self.send_http_response(200, headers, Some(&body));
        Action::Pause
    }
}
