//! One configuration on one thread. A reload makes a new root, and the old one lives until its
//! streams have ended.

use std::cell::RefCell;
use std::rc::Rc;

use proxy_wasm::hostcalls;
use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{Action, ContextType, LogLevel};
use weir_core::store::Pages;
use weir_core::{Now, Setup};

use crate::attributes::property;
use crate::plugin::Plugin;
use crate::shared_data::{EnvoyData, Limiter};
use crate::stream::Stream;
use crate::{host, system};

/// The `root_id` of a plugin that serves the report and limits nothing.
const REPORT_ROOT: &[u8] = b"weir-report";

/// Envoy nests the replies of one callback on its native stack, which a few hundred overflow.
const ANSWERS_PER_CALL: usize = 48;

pub struct Root {
    id: u32,
    plugin: Option<Rc<RefCell<Plugin>>>,
    serves_report: bool,
}

impl Root {
    pub fn new(id: u32) -> Self {
        Self {
            id,
            plugin: None,
            serves_report: false,
        }
    }

    fn limiter(&self) -> Result<Limiter, String> {
        let text = self.get_plugin_configuration().unwrap_or_default();
        let text = str::from_utf8(&text).map_err(|_| "the policy is not UTF-8 text")?;
        let policy = match system::variable("WEIR_FLEET_CLUSTER") {
            Some(cluster) => weir_policy::parse_in_fleet(text, &String::from_utf8_lossy(&cluster)),
            None => weir_policy::parse(text),
        };
        let policy = policy.map_err(|errors| {
            let errors: Vec<_> = errors.iter().map(ToString::to_string).collect();
            format!("the policy is invalid: {}", errors.join("; "))
        })?;
        let plugin_name = property(&["plugin_name"]).unwrap_or_default();
        let digest_key = system::variable("WEIR_DIGEST_KEY");
        if policy.fleet.is_some() && digest_key.is_none() {
            return Err("a policy with `fleet` needs WEIR_DIGEST_KEY in the VM's environment, the same in every proxy".into());
        }
        if !policy.keys_matched_by_digest().is_empty() && digest_key.is_none() {
            return Err("a policy that names digests needs the WEIR_DIGEST_KEY that made them in the VM's environment".into());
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

    fn with_plugin(&self, action: impl FnOnce(&mut Plugin, Now)) {
        if let Some(plugin) = &self.plugin {
            let mut plugin = plugin.borrow_mut();
            let now = plugin.clock.now();
            action(&mut plugin, now);
        }
    }
}

impl Context for Root {
    fn on_http_call_response(&mut self, token: u32, header_count: usize, length: usize, _: usize) {
        self.with_plugin(|Plugin { worker, envoy, .. }, now| {
            let ledger = envoy.ledger.as_mut();
            if let Some((id, body)) = ledger.and_then(|it| it.answer(token, header_count, length)) {
                worker.handle_ledger_reply(now, id, body.as_deref(), envoy);
            }
        });
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.with_plugin(|plugin, now| {
            plugin.worker.retire(now, &mut plugin.envoy);
            plugin.publish_stats();
        });
    }
}

impl RootContext for Root {
    fn on_configure(&mut self, _: usize) -> bool {
        self.serves_report = property(&["plugin_root_id"]).as_deref() == Some(REPORT_ROOT);
        match self.limiter() {
            Ok(limiter) => self.plugin = Some(Rc::new(RefCell::new(Plugin::new(self.id, limiter)))),
            Err(message) => drop(hostcalls::log(LogLevel::Error, &format!("weir: {message}"))),
        }
        if !self.serves_report {
            self.with_plugin(|plugin, now| plugin.worker.run_actions(now, &mut plugin.envoy));
        }
        self.plugin.is_some()
    }

    fn on_tick(&mut self) {
        self.with_plugin(|plugin, now| {
            plugin.worker.handle_tick(now, &mut plugin.envoy);
            plugin.publish_stats();
        });
    }

    fn on_queue_ready(&mut self, queue: u32) {
        self.with_plugin(|plugin, now| {
            if let Some(line) = host::read_wake(queue) {
                plugin.worker.handle_wake(now, line, &mut plugin.envoy);
            }
        });
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, id: u32) -> Option<Box<dyn HttpContext>> {
        let plugin = self.plugin.clone()?;
        Some(if self.serves_report {
            Box::new(ReportRequest(plugin))
        } else {
            Box::new(Stream::new(id, plugin))
        })
    }
}

struct ReportRequest(Rc<RefCell<Plugin>>);

impl Context for ReportRequest {}

impl HttpContext for ReportRequest {
    fn on_http_request_headers(&mut self, _: usize, _: bool) -> Action {
        let mut plugin = self.0.borrow_mut();
        let now = plugin.clock.now();
        let body = serde_json::to_vec(&plugin.worker.limiter.report(now)).unwrap_or_default();
        let headers = vec![
            ("content-type", "application/json"),
            ("cache-control", "no-store"),
        ];
        self.send_http_response(200, headers, Some(&body));
        Action::Pause
    }
}
