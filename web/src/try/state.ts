/** A live limiter on the page's own clock. */

import { batch, signal, untracked } from "@preact/signals";
import { type Budget, type Exchange, LiveProxy } from "../../pkg/weir_web";
import { activePolicy, activeProblems, activeSide } from "../workspace/policies";
import { field, generation } from "../workspace/store";
import { draft, rememberRequest } from "./form";

export const HISTORY_SECONDS = 20;
/** The budgets that have a history. Each is drawn afresh at every beat. */
export const CHARTED = 8;
const BEAT_MS = 50;
/** Enough to fill the history at the fastest stream. */
const KEPT_EXCHANGES = 1000;

interface Reading {
  at: number;
  budgets: Budget[];
}

/** With the text of the policy that judged it. */
export type Judged = Exchange & { policy: string };

/** Newest first. */
export const exchanges = signal<Judged[]>([]);
export const budgets = signal<Budget[]>([]);
/** Oldest first. */
export const readings = signal<Reading[]>([]);
export const totals = signal({ admitted: 0, refused: 0 });
/** By the limit's name. */
export const limitTotals = signal<Record<string, { admitted: number; refused: number }>>({});
export const streamRate = field("streamRate");
export const streaming = signal(false);
/** The last good text of the policy, if it has had one. */
export const inForce = signal<string | null>(null);

let proxy: LiveProxy | undefined;
/** Which policy the proxy follows through its edits. */
let followed = "";
let epoch = 0;
let lastStreamed = 0;

const now = () => (performance.now() - epoch) / 1000;

/** As in Envoy, an edit keeps usage, and a broken one keeps the old policy. */
function load() {
  if (activeProblems.value.length > 0 || inForce.value === activePolicy.value) return;
  if (proxy) {
    beat();
    proxy.reload(activePolicy.value);
  } else {
    epoch = performance.now();
    const seed = crypto.getRandomValues(new Uint8Array(16));
    proxy = new LiveProxy(activePolicy.value, Date.now() / 1000, seed);
  }
  inForce.value = activePolicy.value;
}

/** Called in an effect. Another policy altogether gets a new proxy. */
export function followPolicy() {
  const [wanted, before] = [`${generation.value} ${activeSide.value}`, followed];
  followed = wanted;
  void activePolicy.value;
  untracked(wanted === before ? load : reset);
}

export function reset() {
  proxy?.free();
  proxy = undefined;
  batch(() => {
    inForce.value = null;
    streaming.value = false;
    exchanges.value = [];
    readings.value = [];
    budgets.value = [];
    totals.value = { admitted: 0, refused: 0 };
    limitTotals.value = {};
    load();
    beat();
  });
}

export function send(count: number) {
  const { call } = draft.value;
  const at = now();
  for (let sent = 0; call && sent < count; sent++) proxy?.send(at, call);
  rememberRequest();
  beat();
}

export function toggleStream() {
  lastStreamed = now() - 1 / streamRate.value;
  streaming.value = !streaming.value;
  if (streaming.value) rememberRequest();
}

function beat() {
  if (!proxy) return;
  const at = now();
  const { call } = draft.value;
  const gap = 1 / streamRate.value;
  // A hidden tab's timers stall; the stream does not make up for lost time.
  lastStreamed = Math.max(lastStreamed, at - 1 - gap);
  while (streaming.value && lastStreamed + gap <= at) {
    lastStreamed += gap;
    if (call) proxy.send(lastStreamed, call);
  }
  const { changed, admitted, refused, limits } = proxy.advance(at);
  const standing = call ? proxy.budgets(call) : [];
  batch(() => {
    if (changed.length > 0) {
      const byId = new Map(exchanges.value.map((entry) => [entry.id, entry]));
      for (const entry of changed) {
        byId.set(entry.id, { ...entry, policy: byId.get(entry.id)?.policy ?? inForce.value ?? "" });
      }
      exchanges.value = [...byId.values()].sort((a, b) => b.id - a.id).slice(0, KEPT_EXCHANGES);
      totals.value = { admitted, refused };
      limitTotals.value = Object.fromEntries(limits.map((limit) => [limit.name, limit]));
    }
    const recent = readings.value.filter((reading) => reading.at > at - HISTORY_SECONDS);
    readings.value = [...recent, { at, budgets: standing.slice(0, CHARTED) }];
    budgets.value = standing;
  });
}

/** Keeps time until the function that it returns is called. */
export function keepTime(): () => void {
  beat();
  const timer = setInterval(beat, BEAT_MS);
  return () => clearInterval(timer);
}
