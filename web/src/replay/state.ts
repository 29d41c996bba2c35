/** A log and how to read it. None of this enters a share link. */

import { batch, computed, signal } from "@preact/signals";
import type { Mapping } from "../../pkg/weir_web";
import { ownPolicy, ownProblems, replaceOwnPolicy } from "../app/ownPolicy";
import type { Replay, Replayed, Suggest } from "../engine/protocol";
import { Runner } from "../engine/Runner";

export const chosen = signal({ choice: 0, files: [] as File[] });
const mappingJson = signal("{}");
export const mapping = computed<Mapping>(() => JSON.parse(mappingJson.value));
/** The client that refused callers retry as; empty if they do not. */
export const retry = signal("");

export const replayer = new Runner<Replay, Replayed>();
export const suggester = new Runner<Suggest, string>();

suggester.result.subscribe((policy) => {
  if (policy !== null) replaceOwnPolicy("The suggestion", policy);
});

export function remap(part: object) {
  mappingJson.value = JSON.stringify({ ...mapping.value, ...part });
}

export function choose(files: FileList | null | undefined) {
  if (!files?.length) return;
  batch(() => {
    chosen.value = { choice: chosen.value.choice + 1, files: Array.from(files) };
    replayer.result.value = null;
    suggester.stop("idle");
  });
}

/** Called in an effect, it runs again whenever the log or the policy changes. */
export function replay() {
  if (chosen.value.files.length === 0 || ownProblems.value.length > 0) {
    replayer.stop("idle");
    return;
  }
  const job = { mapping: mapping.value, policy: ownPolicy.value, retry: retry.value || undefined };
  replayer.start({ kind: "replay", ...chosen.value, ...job });
}

export function suggest() {
  suggester.result.value = null;
  suggester.start({ kind: "suggest", ...chosen.value, mapping: mapping.value });
}
