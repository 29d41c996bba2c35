// tools/modules.ts writes both.
import logsUrl from "../../pkg/logs.wasm?url";
import url from "../../pkg/weir.wasm?url";
import init from "../../pkg/weir_web";

/** Everything but logs. It is compiled once; each worker makes its own instance. */
export const compiled = await WebAssembly.compileStreaming(fetch(url));
await init({ module_or_path: compiled });

/** The module that reads logs, for a worker to fetch when it is given one. */
export const logsModule = new URL(logsUrl, location.href).href;
