//! The configuration that Weir generates, open to changes before Envoy starts.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use serde_json::Value;
use weir_deploy::{DIGEST_KEY, Deployment, FILTER, LEDGER_TOKEN, Options};

use crate::{Envoy, Launch, Ledger, Proxy, Upstream, tools};

pub(crate) const ACCESS_LOG: &str = "access.log";

pub struct Plan {
    pub bootstrap: Value,
    pub launch: Launch,
    pub upstream: Upstream,
    pub deployment: Deployment,
}

impl Plan {
    pub async fn new(policy: &str) -> Self {
        Self::with(policy, |_| {}).await
    }

    pub async fn with(policy: &str, adjust: impl FnOnce(&mut Options)) -> Self {
        let (launch, upstream) = (Launch::default(), Upstream::start().await);
        let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let text = |path: &Path| path.display().to_string();
        let mut options = Options {
            listen: any_port,
            report: any_port,
            upstream: upstream.address().into(),
            filter: text(&tools::filter()),
            module_dir: tools::is_native().then(tools::module_dir),
            access_log: Some(text(&launch.dir.path().join(ACCESS_LOG))),
            // Benchmarks start from this too, and keep no access log.
            log_keys: false,
            watched_dir: Some(text(launch.dir.path())),
            ..Options::default()
        };
        adjust(&mut options);
        let deployment = deploy(policy, options);
        Self {
            bootstrap: deployment.bootstrap(),
            launch,
            upstream,
            deployment,
        }
    }

    /// One proxy of a fleet that shares these ledgers and an upstream.
    pub async fn in_fleet(policy: &str, ledgers: &[Ledger], upstream: SocketAddr) -> Self {
        let mut plan = Self::with(policy, |options| {
            options.upstream = upstream.into();
            options.ledgers = ledgers.iter().map(|ledger| ledger.address.into()).collect();
        })
        .await;
        let secrets = [
            (DIGEST_KEY, Ledger::DIGEST_KEY),
            (LEDGER_TOKEN, Ledger::TOKEN),
        ];
        (plan.launch.env).extend(secrets.map(|(name, value)| (name.into(), value.into())));
        plan
    }

    /// Runs the native module, whatever `WEIR_HOST` says. Call it before any other change.
    pub fn use_module(&mut self) {
        self.deployment.options.module_dir = Some(tools::module_dir());
        self.bootstrap = self.deployment.bootstrap();
    }

    pub fn listener(&mut self) -> &mut Value {
        &mut self.bootstrap["static_resources"]["listeners"][0]
    }

    /// The traffic listener's HTTP connection manager.
    pub fn manager(&mut self) -> &mut Value {
        &mut self.listener()["filter_chains"][0]["filters"][0]["typed_config"]
    }

    pub fn add_filter_before_weir(&mut self, filter: Value) {
        let filters = list(&mut self.manager()["http_filters"]);
        let weir = filters.iter().position(|filter| filter["name"] == FILTER);
        filters.insert(weir.expect("Weir among the filters"), filter);
    }

    pub fn add_filter_after_weir(&mut self, filter: Value) {
        let filters = list(&mut self.manager()["http_filters"]);
        filters.insert(filters.len() - 1, filter);
    }

    /// Puts a route ahead of the others. The cluster is named `upstream`.
    pub fn add_route(&mut self, route: Value) {
        list(&mut self.manager()["route_config"]["virtual_hosts"][0]["routes"]).insert(0, route);
    }

    pub fn add_cluster(&mut self, cluster: Value) {
        list(&mut self.bootstrap["static_resources"]["clusters"]).push(cluster);
    }

    pub async fn start(mut self) -> Proxy {
        let variables = self.deployment.environment().into_iter();
        (self.launch.env).extend(variables.map(|(name, value)| (name.into(), value)));
        for (path, content) in self.deployment.watched_files() {
            fs::write(path, content.to_string()).expect("a written policy");
        }
        let envoy = Envoy::start(&self.bootstrap, self.launch).await;
        Proxy::new(envoy, self.upstream, self.deployment.options).await
    }
}

pub(crate) fn deploy(policy: &str, options: Options) -> Deployment {
    Deployment::new(policy, options).unwrap_or_else(|errors| panic!("a bad policy: {errors:#?}"))
}

fn list(value: &mut Value) -> &mut Vec<Value> {
    value.as_array_mut().expect("a list")
}
