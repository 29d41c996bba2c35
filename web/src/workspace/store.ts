/** The one workspace that every view shows. Each change is stored at once, and can be undone. */

import { batch, computed, signal } from "@preact/signals";
import * as history from "./history";
import { STARTER, toWorkspace, type Workspace } from "./model";

interface Stored extends history.History {
  /** The served file as it was last read, so that a reload can tell whether it has changed. */
  fileText: string | null;
}

/** Ends in the format's version. */
const STORAGE_KEY = "weir-workspace.1";
/** Browsers allow a site about five million, and each served file has a workspace of its own. */
const MAX_STORED_CHARACTERS = 1_000_000;
/** Edits of one thing that come closer together than this are undone together. */
const PAUSE_MS = 1000;

let storageKey = STORAGE_KEY;
let lastEdit = { label: "", at: 0 };
const stored = signal<Stored>({ now: STARTER, past: [], future: [], fileText: null });

export const workspace = computed(() => stored.value.now);
export const past = computed(() => stored.value.past);
export const future = computed(() => stored.value.future);
export const fileText = computed(() => stored.value.fileText);
/** False while the browser refuses to store it. */
export const isKept = signal(true);
/** Goes up whenever text is swapped for other text, which makes every earlier result foreign. */
export const generation = signal(0);
/** What the last step replaced, until anything else is changed. */
export const announcement = signal<string | null>(null);

/** One field, for readers that need not follow the others. */
export function field<Name extends keyof Workspace>(name: Name) {
  return computed(() => workspace.value[name]);
}

function commit(change: Partial<Stored>) {
  stored.value = { ...stored.peek(), ...change };
  let kept = stored.peek();
  let json = JSON.stringify(kept);
  while (json.length > MAX_STORED_CHARACTERS && kept.past.length + kept.future.length > 1) {
    const { past, future } = kept;
    kept = future.length ? { ...kept, future: [] } : { ...kept, past: history.shorten(past) };
    json = JSON.stringify(kept);
  }
  try {
    localStorage.setItem(storageKey, json);
    isKept.value = true;
  } catch {
    isKept.value = false;
  }
}

function differs(values: Partial<Workspace>): boolean {
  const now = workspace.peek();
  return JSON.stringify({ ...now, ...values }) !== JSON.stringify(now);
}

/** Typing, or a control that edits the text. `label` names the step, as in "Edit policy A". */
export function edit(label: string, values: Partial<Workspace>) {
  if (!differs(values)) return;
  const continues = lastEdit.label === label && Date.now() - lastEdit.at < PAUSE_MS;
  lastEdit = { label, at: Date.now() };
  batch(() => {
    commit(history.record(stored.peek(), { label, replaces: false, values }, continues));
    announcement.value = null;
  });
}

/** Ends any run of edits. With `isOtherText`, no earlier result may stay on the page. */
function jump(change: () => void, isOtherText: boolean, said: string | null = null) {
  lastEdit = { label: "", at: 0 };
  batch(() => {
    change();
    if (isOtherText) generation.value += 1;
    announcement.value = said;
  });
}

/** Puts other text in the place of the user's. `said` tells them so, beside an Undo button. */
export function replace(label: string, values: Partial<Workspace>, said: string | null) {
  if (!differs(values)) return;
  const next = history.record(stored.peek(), { label, replaces: true, values }, false);
  jump(() => commit(next), true, said);
}

/** A choice, which is kept and shared but is no step to undo. */
export function choose(values: Partial<Workspace>) {
  if (differs(values)) commit({ now: { ...workspace.peek(), ...values } });
}

export function undo(steps = 1) {
  let next: history.History = stored.peek();
  for (let step = 0; step < steps; step++) next = history.undo(next);
  const undone = past.peek().slice(-steps);
  jump(
    () => commit(next),
    undone.some((step) => step.replaces),
  );
}

export function redo() {
  jump(() => commit(history.redo(stored.peek())), future.peek().at(-1)?.replaces ?? false);
}

export function noteFileText(text: string) {
  commit({ fileText: text });
}

function load() {
  try {
    const saved: Stored | null = JSON.parse(localStorage.getItem(storageKey) ?? "null");
    if (!saved) return;
    const { now, past, future, fileText } = saved;
    const loaded = { now: toWorkspace(now), past: [...past], future: [...future], fileText };
    jump(() => {
      stored.value = loaded;
    }, true);
  } catch {
    // Storage is forbidden, or holds something else. The next change finds out which.
  }
}

/** Each served file has its own workspace, which starts as `first`. Tabs follow one another. */
export function openWorkspace(file: string | null, first: Partial<Workspace>) {
  storageKey = file === null ? STORAGE_KEY : `${STORAGE_KEY} ${file}`;
  stored.value = { ...stored.peek(), now: { ...STARTER, ...first } };
  load();
  addEventListener("storage", ({ key }) => key === storageKey && load());
  addEventListener("pageshow", ({ persisted }) => persisted && load());
  addEventListener("beforeunload", (event) => isKept.value || event.preventDefault());
}
