import { batch, signal } from "@preact/signals";
import type { Series } from "../../pkg/weir_web";
import { reducedMotion } from "../app/theme";
import { climax, leadIn } from "./opening";

/** How long a whole run plays at normal speed, whatever time it simulates. */
const PLAY_MS = 26_000;
/** A longer gap between frames means that the tab was hidden. */
const LONGEST_FRAME_MS = 250;

/** The playhead, from 0 to 1. */
export const position = signal(0);
export const playing = signal(false);
export const speed = signal(1);

export function cue(runs: Series[]) {
  playing.value = !reducedMotion.value;
  position.value = reducedMotion.value ? climax(runs) : leadIn(runs);
}

export function pauseAt(fraction: number) {
  batch(() => {
    playing.value = false;
    position.value = Math.min(Math.max(fraction, 0), 1);
  });
}

/** Moves the playhead, round and round, until the function that it returns is called. */
export function animate(): () => void {
  let before: number | undefined;
  let request = requestAnimationFrame(function frame(now) {
    const elapsed = Math.min(now - (before ?? now), LONGEST_FRAME_MS);
    before = now;
    position.value = (position.value + (elapsed * speed.value) / PLAY_MS) % 1;
    request = requestAnimationFrame(frame);
  });
  return () => cancelAnimationFrame(request);
}
