//! The contexts of one VM: a root for each configuration, and their streams.

use std::cell::RefCell;

use rustc_hash::{FxBuildHasher, FxHashMap};
use weir_core::store::Pages;
use weir_envoy::{Flow, LocalReply, Phase, Plugin, REPORT_FILTER, Settings, Stream};

use crate::abi::{self, BufferType};
use crate::host::Host;
use crate::shared_data::EnvoyData;
use crate::stream_calls::Calls;
use crate::{headers, system};

thread_local! {
    static VM: RefCell<Vm> = const {
        RefCell::new(Vm {
            roots: FxHashMap::with_hasher(FxBuildHasher),
            streams: FxHashMap::with_hasher(FxBuildHasher),
            kept_headers: FxHashMap::with_hasher(FxBuildHasher),
        })
    };
}

pub struct Vm {
    roots: FxHashMap<u32, Box<Plugin<Host>>>,
    /// Each with its root's id.
    streams: FxHashMap<u32, (u32, Stream)>,
    kept_headers: FxHashMap<u32, Vec<u8>>,
}

/// Envoy puts off whatever would enter the VM again until the callback has returned.
#[inline]
pub fn with<R>(action: impl FnOnce(&mut Vm) -> R) -> R {
    VM.with_borrow_mut(action)
}

impl Vm {
    pub fn configure(&mut self, root: u32) -> Result<(), String> {
        let name = abi::property(&["plugin_name"]).unwrap_or_default();
        let settings = Settings::read(
            &abi::buffer(BufferType::PluginConfiguration, 0),
            &String::from_utf8_lossy(&name),
            abi::property(&["plugin_root_id"]).as_deref() == Some(REPORT_FILTER.as_bytes()),
            system::variable,
        )?;
        let seed = system::random().ok_or("the host gives no random numbers")?;
        let mut plugin = Plugin::new(settings, seed, Pages::new(EnvoyData), Host::default());
        plugin.start();
        self.roots.insert(root, plugin.into());
        Ok(())
    }

    pub fn create_stream(&mut self, id: u32, root: u32) {
        self.streams.insert(id, (root, Stream::new(id.into())));
    }

    pub fn delete(&mut self, id: u32) {
        if let Some((root, mut stream)) = self.streams.remove(&id) {
            if !self.kept_headers.is_empty() {
                self.kept_headers.remove(&id);
            }
            if let Some(plugin) = self.roots.get_mut(&root) {
                stream.handle_end(plugin, &mut Calls::default());
            }
        } else if let Some(mut plugin) = self.roots.remove(&id) {
            plugin.retire();
        }
    }

    /// Runs a root's callback, and then has streams handle their answers. Answering one stream
    /// inside another's callback would stall that one.
    pub fn in_root(&mut self, root: u32, callback: impl FnOnce(&mut Plugin<Host>)) {
        let Some(plugin) = self.roots.get_mut(&root) else {
            return;
        };
        callback(plugin);
        while let Some(id) = plugin.envoy().scheduled.pop_front() {
            if let Some((_, stream)) = self.streams.get_mut(&id)
                && abi::set_effective_context(id)
            {
                match stream.handle_answer(plugin, &mut Calls::default()) {
                    Flow::Continue => abi::resume_request(),
                    Flow::Reply(reply) => send(&reply),
                    Flow::Hold | Flow::Buffer => {}
                }
            }
        }
    }

    /// Runs a stream's callback, and returns Envoy's status.
    #[inline]
    pub fn in_stream(
        &mut self,
        id: u32,
        phase: Phase,
        body_length: usize,
        callback: impl FnOnce(&mut Stream, &mut Plugin<Host>, &mut Calls) -> Flow,
    ) -> u32 {
        let Some((root, stream)) = self.streams.get_mut(&id) else {
            return 0;
        };
        let Some(plugin) = self.roots.get_mut(root) else {
            return 0;
        };
        let mut calls = Calls::default();
        calls.body_length = body_length;
        if stream.needs_kept_headers() {
            calls.restore_request_headers(self.kept_headers.remove(&id).unwrap_or_default());
        }
        let flow = callback(stream, plugin, &mut calls);
        if stream.needs_kept_headers() {
            self.kept_headers.insert(id, calls.keep_request_headers());
        }
        if let Flow::Reply(reply) = &flow {
            send(reply);
        }
        flow.status(phase)
    }
}

fn send(reply: &LocalReply) {
    let pairs = reply.headers.iter();
    let map = headers::serialise(pairs.map(|(name, value)| (name.as_bytes(), value.as_slice())));
    abi::send_local_response(reply.status, &map, &reply.body);
}
