/** A live limiter on the page's own clock. */

import { batch, signal } from "@preact/signals";
import { type Budget, type Exchange, LiveProxy } from "../../pkg/weir_web";
import { ownPolicy, ownProblems } from "../app/ownPolicy";
import { draft } from "./form";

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

/** Newest first. */
export const exchanges = signal<Exchange[]>([]);
export const budgets = signal<Budget[]>([]);
/** Oldest first. */
export const readings = signal<Reading[]>([]);
export const totals = signal({ admitted: 0, refused: 0 });
export const streamRate = signal(3);
export const streaming = signal(false);
export const hasLimiter = signal(false);

let proxy: LiveProxy | undefined;
let epoch = 0;
let lastStreamed = 0;

const now = () => (performance.now() - epoch) / 1000;

/** Called in an effect. As in Envoy, an edit keeps usage, and a broken one keeps the old policy. */
export function followPolicy() {
  if (ownProblems.value.length > 0) return;
  if (proxy) {
    proxy.reload(ownPolicy.value);
    return;
  }
  epoch = performance.now();
  proxy = new LiveProxy(
    ownPolicy.value,
    Date.now() / 1000,
    crypto.getRandomValues(new Uint8Array(16)),
  );
  hasLimiter.value = true;
}

export function reset() {
  proxy?.free();
  proxy = undefined;
  batch(() => {
    hasLimiter.value = false;
    streaming.value = false;
    exchanges.value = [];
    readings.value = [];
    budgets.value = [];
    followPolicy();
    beat();
  });
}

export function send(count: number) {
  const { call } = draft.value;
  const at = now();
  for (let sent = 0; call && sent < count; sent++) proxy?.send(at, call);
  beat();
}

export function toggleStream() {
  lastStreamed = now() - 1 / streamRate.value;
  streaming.value = !streaming.value;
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
  const { changed, admitted, refused } = proxy.advance(at);
  const standing = call ? proxy.budgets(call) : [];
  batch(() => {
    if (changed.length > 0) {
      const byId = new Map([...exchanges.value, ...changed].map((entry) => [entry.id, entry]));
      exchanges.value = [...byId.values()].sort((a, b) => b.id - a.id).slice(0, KEPT_EXCHANGES);
    }
    if (admitted !== totals.value.admitted || refused !== totals.value.refused) {
      totals.value = { admitted, refused };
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
