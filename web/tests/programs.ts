/** The `weir` binary and the other programs that `cargo xtask` leaves for the tests. */

import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { test } from "@playwright/test";

function find(path: string, task: string): string {
  if (!existsSync(path)) throw new Error(`${path} is missing: run \`cargo xtask ${task}\``);
  return resolve(path);
}

export const tool = (name: string) => find(`../.tools/${name}`, "setup");
export const weirPath = () => find(process.env.WEIR_BIN ?? "../target/debug/weir", "test web");
export const envoyPath = () => process.env.WEIR_ENVOY ?? tool("bin/envoy");
export const run = promisify(execFile);

/** A new folder that holds these files. */
export function folderWith(files: Record<string, string | Buffer>): string {
  const folder = mkdtempSync(test.info().outputPath("files-"));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

export async function simulate(policy: string, scenario: string, ...flags: string[]) {
  const cwd = folderWith({ policy, scenario });
  const args = ["simulate", "policy", "scenario", "--json", ...flags];
  return JSON.parse((await run(weirPath(), args, { cwd, maxBuffer: 1 << 26 })).stdout);
}

export async function stop(child: ChildProcess) {
  if (child.exitCode === null && child.kill()) await once(child, "exit");
}

/** Runs a `weir` that serves something, for as long as `use` does. */
export async function serving(cwd: string, args: string[], use: (url: string) => Promise<void>) {
  const child = spawn(weirPath(), args, { cwd });
  try {
    const said: string[] = [];
    const url = await new Promise<string>((found, failed) => {
      child.once("exit", () => failed(new Error(said.join("\n"))));
      for (const input of [child.stdout, child.stderr]) {
        createInterface({ input }).on("line", (line) => {
          said.push(line);
          const address = /(?:is at|ready on) (http:\/\/[\d.:]+)/.exec(line)?.[1];
          if (address) found(address);
        });
      }
    });
    await use(url);
  } finally {
    await stop(child);
  }
}
