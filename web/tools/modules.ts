/**
 * A Vite plugin that makes the site's two Wasm modules from the one that wasm-bindgen wrote. The
 * first leaves out the code that reads logs, so that a first result does not wait for it.
 */

import { execFileSync } from "node:child_process";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Plugin } from "vite";

const WEB = join(import.meta.dirname, "..");
const SOURCE = "weir_web_bg.wasm";
/** The exports of the classes in crates/weir-web/src/replay.rs. */
const FOR_LOGS = /^(__wbg_)?(log|logreader|replay|suggesting)_/;

const inPkg = (name: string) => join(WEB, "pkg", name);
const changedAt = (name: string) => statSync(inPkg(name), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function binaryen(tool: string, ...args: string[]) {
  const options = { cwd: inPkg("."), stdio: ["ignore", "ignore", "inherit"] } as const;
  execFileSync(join(WEB, "node_modules/.bin", tool), args, options);
}

/** Puts instances of one generic function side by side, within gzip's window. */
function shrink(from: string, to: string) {
  const flags = ["-O1", "--one-caller-inline-max-function-size=0", "--reorder-functions-by-name"];
  binaryen("wasm-opt", ...flags, from, "-o", to);
}

function build() {
  if (changedAt("rehearse.wasm") > changedAt(SOURCE)) return;
  binaryen("wasm-opt", "--strip-debug", SOURCE, "-o", "whole.wasm");
  const exports = WebAssembly.Module.exports(new WebAssembly.Module(readFileSync(inPkg(SOURCE))));
  const kept = exports.filter(({ name }) => !FOR_LOGS.test(name));
  const roots = kept.map(({ name }) => ({ name: `keep ${name}`, export: name, root: true }));
  writeFileSync(inPkg("roots.json"), JSON.stringify(roots));
  binaryen("wasm-metadce", SOURCE, "-g", "--graph-file", "roots.json", "-o", "reached.wasm");
  shrink("reached.wasm", "rehearse.wasm");
}

export function modules(): Plugin {
  return { name: "modules", buildStart: build };
}
