/** A Vite plugin that shrinks the Wasm modules that wasm-bindgen wrote, if they have changed. */

import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import type { Plugin } from "vite";

const WEB = join(import.meta.dirname, "..");
/** Sorting by name puts instances of one generic function within gzip's window. */
const FLAGS = ["--one-caller-inline-max-function-size=0", "--reorder-functions-by-name"];

const changedAt = (path: string) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function shrink(source: string, target: string, level: string) {
  const [from, to] = [join(WEB, "pkg", source), join(WEB, "pkg", target)];
  if (changedAt(to) > changedAt(from)) return;
  execFileSync(join(WEB, "node_modules/.bin/wasm-opt"), [level, ...FLAGS, from, "-o", to]);
}

export function modules(): Plugin {
  return {
    name: "modules",
    buildStart() {
      shrink("weir_web_bg.wasm", "weir.wasm", "-O2");
      shrink("weir_web_logs_bg.wasm", "logs.wasm", "-O1");
    },
  };
}
