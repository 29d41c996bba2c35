import { computed } from "@preact/signals";
import { position } from "./playback";
import { outcomes } from "./state";

/** In simulated seconds. */
export const runLength = computed(() => Math.max(0, ...outcomes.value.map((run) => run.duration)));
export const time = computed(() => position.value * runLength.value);
