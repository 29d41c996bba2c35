import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";

/** The bytes of every file of the built site, each gzipped. */
export function siteSize(): number {
  return readdirSync("dist", { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((file) => gzipSync(readFileSync(join(file.parentPath, file.name)), { level: 9 }).length)
    .reduce((sum, size) => sum + size, 0);
}
