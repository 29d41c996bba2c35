//! What Envoy calls. It enters the VM for each callback that is exported, so none is that has nothing to do.

use weir_envoy::{CallReply, Envoy, LogLevel, Phase};

use crate::abi::{self, BufferType, MapType};
use crate::headers::Lazy;
use crate::host::{self, Host};
use crate::vm;

#[unsafe(no_mangle)]
extern "C" fn proxy_abi_version_0_2_1() {}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_context_create(id: u32, root: u32) {
    if root != 0 {
        vm::with(|vm| vm.create_stream(id, root));
    }
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_configure(root: u32, _: usize) -> u32 {
    std::panic::set_hook(Box::new(|panic| {
        Host::log(LogLevel::Error, &panic.to_string())
    }));
    let result = vm::with(|vm| vm.configure(root));
    if let Err(message) = &result {
        Host::log(LogLevel::Error, &format!("weir: {message}"));
    }
    result.is_ok().into()
}

/// Envoy deletes a stream as soon as it is done, so ending it here saves a call into the VM.
#[unsafe(no_mangle)]
extern "C" fn proxy_on_delete(id: u32) {
    vm::with(|vm| vm.delete(id));
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_tick(root: u32) {
    vm::with(|vm| vm.in_root(root, |plugin| plugin.handle_tick()));
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_queue_ready(root: u32, queue: u32) {
    if let Some(line) = host::read_wake(queue) {
        vm::with(|vm| vm.in_root(root, |plugin| plugin.handle_wake(line)));
    }
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_http_call_response(root: u32, token: u32, headers: u32, _: u32, _: u32) {
    let body = || abi::buffer(BufferType::CallResponseBody, 0);
    // A call that was reset has no header map to read.
    let reply =
        (headers > 0).then(|| CallReply::new(&Lazy::new(MapType::CallResponseHeaders), body));
    vm::with(|vm| {
        vm.in_root(root, |plugin| {
            if let Some(id) = plugin.envoy().calls.remove(&token) {
                plugin.handle_call_reply(id, reply.flatten());
            }
        });
    });
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_request_headers(id: u32, _: usize, is_last: u32) -> u32 {
    vm::with(|vm| {
        vm.in_stream(id, Phase::Headers, 0, |stream, plugin, calls| {
            stream.handle_request_headers(plugin, calls, is_last != 0)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_request_body(id: u32, length: usize, is_last: u32) -> u32 {
    vm::with(|vm| {
        vm.in_stream(id, Phase::Body, length, |stream, plugin, calls| {
            stream.handle_request_body(plugin, calls, is_last != 0)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_request_trailers(id: u32, _: usize) -> u32 {
    vm::with(|vm| {
        vm.in_stream(id, Phase::Trailers, 0, |stream, plugin, calls| {
            stream.handle_request_trailers(plugin, calls)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_response_headers(id: u32, _: usize, is_last: u32) -> u32 {
    vm::with(|vm| {
        vm.in_stream(id, Phase::Headers, 0, |stream, plugin, calls| {
            stream.handle_response_headers(plugin, calls, is_last != 0)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_response_body(id: u32, length: usize, is_last: u32) -> u32 {
    vm::with(|vm| {
        vm.in_stream(id, Phase::Body, length, |stream, _, calls| {
            stream.handle_response_body(calls, is_last != 0)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_response_trailers(id: u32, _: usize) -> u32 {
    vm::with(|vm| {
        vm.in_stream(id, Phase::Trailers, 0, |stream, _, calls| {
            stream.handle_response_trailers(calls)
        })
    })
}
