// tools/modules.ts writes both.
import rehearseUrl from "../../pkg/rehearse.wasm?url";
import init from "../../pkg/weir_web";
import wholeUrl from "../../pkg/whole.wasm?url";

/** Everything but logs. It is compiled once; each worker makes its own instance. */
export const compiled = await WebAssembly.compileStreaming(fetch(rehearseUrl));
await init({ module_or_path: compiled });

/** The module that also reads logs, for a worker to fetch when it is given one. */
export const withLogs = new URL(wholeUrl, location.href).href;
