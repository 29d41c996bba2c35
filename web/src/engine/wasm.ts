import init from "../../pkg/weir_web";
import url from "../../pkg/weir_web_bg.wasm?url";

/** Fetched and compiled once; each worker makes its own instance. */
export const compiled = await WebAssembly.compileStreaming(fetch(url));
await init({ module_or_path: compiled });
