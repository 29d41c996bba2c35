/** The policy file beside the page: the one that `weir play` follows, or a static host's. */

import { computed, signal } from "@preact/signals";
import { messageOf } from "../ui/format";
import { fileText, noteFileText, openWorkspace, replace, workspace } from "./store";

const ADDRESS = "policy.yaml";
const POLL_MS = 250;
const POLL_AFTER_ERROR_MS = 1000;

interface Reading {
  /** The file's whole path under `weir play`; absent on a static host. */
  path: string | undefined;
  text?: string;
  error?: string;
  /** What a save must find on disk. Absent if the file cannot be saved. */
  version?: string;
}

const reading = signal<Reading | null>(null);
const saveError = signal<string | null>(null);

export const fileName = computed(() => reading.value && nameOf(reading.value.path));
export const fileError = computed(() => saveError.value ?? reading.value?.error);
export const canSave = computed(() => reading.value?.version !== undefined);
export const isSaved = computed(() => reading.value?.text === workspace.value.policyA);

function nameOf(path: string | undefined): string {
  return path?.split("/").at(-1) ?? ADDRESS;
}

/** Gives nothing if the host has no such file, however it says so. */
async function read(): Promise<Reading | null> {
  const response = await fetch(ADDRESS, { cache: "no-store" });
  const { headers } = response;
  const named = headers.get("weir-file");
  const path = named === null ? undefined : decodeURIComponent(named);
  const version = headers.get("weir-version") ?? undefined;
  if (!response.ok) return path ? { path, version, error: await response.text() } : null;
  const bytes = await response.arrayBuffer();
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes).replaceAll("\r\n", "\n");
  } catch {
    return { path, error: `${nameOf(path)} is not UTF-8 text; save it as UTF-8.` };
  }
  // Many hosts answer any path with their front page.
  if (!path && (text === "" || /^\s*</.test(text))) return null;
  if (text.trim() === "") return { path, version, error: `${nameOf(path)} is empty.` };
  return { path, version, text };
}

/** The file replaces policy A only when it has changed, so a reload keeps what was edited. */
function take(next: Reading) {
  if (JSON.stringify(next) !== JSON.stringify(reading.value)) reading.value = next;
  const [{ text }, before] = [next, fileText.value];
  if (text === undefined || text === before) return;
  const name = nameOf(next.path);
  const hadEdits = workspace.value.policyA !== (before ?? text);
  const said = hadEdits ? `${name} changed on disk, and replaced your unsaved edits.` : null;
  replace(`Read ${name}`, { policyA: text }, said);
  noteFileText(text);
}

/** Goes up as a save starts and as it ends, so that a reading from before one is not taken for a change. */
let saves = 0;

async function poll(path: string) {
  const before = saves;
  const next = await read().catch(() => null);
  const gone = `\`weir play\` no longer serves ${nameOf(path)}, so changes on disk will not show.`;
  if (saves === before && saves % 2 === 0) take(next?.path === path ? next : { path, error: gone });
  setTimeout(poll, reading.value?.error ? POLL_AFTER_ERROR_MS : POLL_MS, path);
}

export async function save() {
  if (!reading.value || saves % 2 === 1) return;
  const { path, version = "" } = reading.value;
  const text = workspace.value.policyA;
  saves += 1;
  try {
    const headers = { "weir-version": version, "content-type": "application/yaml" };
    const response = await fetch(ADDRESS, { method: "PUT", headers, body: text });
    if (!response.ok) throw new Error(await response.text());
    noteFileText(text);
    reading.value = { path, text, version: response.headers.get("weir-version") ?? undefined };
    saveError.value = null;
  } catch (error) {
    saveError.value = `${nameOf(path)} was not saved: ${messageOf(error)}`;
  } finally {
    saves += 1;
  }
}

export async function openServedWorkspace() {
  const first = await read().catch(() => null);
  // A file that cannot be read must not look like the sample policy.
  openWorkspace(first?.path ?? null, first ? { policyA: first.text ?? "" } : {});
  if (first) take(first);
  if (first?.path) setTimeout(poll, POLL_MS, first.path);
}
