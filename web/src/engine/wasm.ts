// Written by `npm run shrink`, which puts like functions side by side so that gzip can match them.
import url from "../../pkg/weir.wasm?url";
import init from "../../pkg/weir_web";

/** Fetched and compiled once; each worker makes its own instance. */
export const compiled = await WebAssembly.compileStreaming(fetch(url));
await init({ module_or_path: compiled });
