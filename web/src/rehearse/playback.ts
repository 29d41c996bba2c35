/** The one moment that the pictures, the needles, the legends and the clock all show. */

import { batch, computed, effect, signal } from "@preact/signals";
import { reducedMotion } from "../app/theme";
import { climax, leadIn } from "./opening";
import { isRunning, outcomes, picked } from "./state";
import { identity } from "./subject";

/** How long a whole run plays at normal speed, whatever time it simulates. */
const PLAY_MS = 26_000;
/** A longer gap between frames means that the tab was hidden. */
const LONGEST_FRAME_MS = 250;
/** The very end of a run belongs to no step. */
const JUST_SHORT = 1 - 1e-9;

const playhead = signal(0);
export const playing = signal(false);
export const speed = signal(1);

/** In simulated seconds. */
export const runLength = computed(() => Math.max(0, ...outcomes.value.map((run) => run.duration)));
export const time = computed(() => Math.min(playhead.value, runLength.value * JUST_SHORT));

export function pauseAt(seconds: number) {
  batch(() => {
    playing.value = false;
    playhead.value = Math.max(seconds, 0);
  });
}

/** Moves the playhead, round and round, until the function that it returns is called. */
function animate(): () => void {
  let before: number | undefined;
  let request = requestAnimationFrame(function frame(now) {
    const elapsed = Math.min(now - (before ?? now), LONGEST_FRAME_MS);
    before = now;
    const length = runLength.value;
    playhead.value = (time.value + (length * elapsed * speed.value) / PLAY_MS) % length || 0;
    request = requestAnimationFrame(frame);
  });
  return () => cancelAnimationFrame(request);
}

const hasRun = computed(() => outcomes.value.length > 0);
effect(() => (playing.value && hasRun.value ? animate() : undefined));

let cued: unknown;

/** Called in an effect. Each new subject starts where its story does. */
export function cue() {
  if (isRunning.value || !hasRun.value || cued === identity.peek()) return;
  cued = identity.peek();
  const runs = outcomes.peek().map(({ series }) => series);
  batch(() => {
    picked.value = null;
    playing.value = !reducedMotion.peek();
    playhead.value = (reducedMotion.peek() ? climax(runs) : leadIn(runs)) * runLength.peek();
  });
}
