/** A log and how to read it. Neither enters the workspace, and so no link or file carries them. */

import { batch, computed, signal } from "@preact/signals";
import type { Mapping } from "../../pkg/weir_web_logs";
import type { Replay, Replayed, Source, Suggest } from "../engine/protocol";
import { Runner } from "../engine/Runner";
import {
  activePolicy,
  activeProblems,
  otherPolicy,
  otherProblems,
  replaceActivePolicy,
} from "../workspace/policies";
import { field } from "../workspace/store";

export const source = signal<Source>({ choice: 0, files: [], mapping: {} });
/** That of the log before this one. It is offered, and never applied unasked. */
export const earlierMapping = signal<Mapping>({});
export const retry = field("replayRetry");
export const compares = field("replayCompares");
export const hasProblems = computed(
  () => activeProblems.value.length > 0 || (compares.value && otherProblems.value.length > 0),
);

export const replayer = new Runner<Replay, Replayed>();
export const suggester = new Runner<Suggest, string>();

suggester.result.subscribe((policy) => {
  if (policy !== null) replaceActivePolicy("The suggestion", policy);
});

/** A mapping as the flags of `weir replay`. */
export function flags({ keys = [], costs = [], ...rest }: Mapping): string {
  const single = Object.entries(rest).filter(([, value]) => value);
  return [
    ...keys.map((key) => `--key ${key}`),
    ...costs.map((cost) => `--cost ${cost}`),
    ...single.map(([name, value]) => `--${name.replace("_", "-")} ${value}`),
  ].join(" ");
}

function change(part: Partial<Source>) {
  batch(() => {
    source.value = { ...source.value, ...part };
    replayer.stop("idle");
    suggester.stop("idle");
  });
}

export function setMapping(mapping: Mapping) {
  if (flags(mapping) !== flags(source.value.mapping)) change({ mapping });
}

export function chooseLog(files: FileList | null | undefined) {
  if (!files?.length) return;
  const { choice, mapping } = source.value;
  if (flags(mapping)) earlierMapping.value = mapping;
  change({ choice: choice + 1, files: Array.from(files), mapping: {} });
}

/** Called in an effect, it runs again whenever the log or a policy changes. */
export function replay() {
  if (source.value.files.length === 0 || hasProblems.value) {
    replayer.stop("idle");
    return;
  }
  replayer.start({
    kind: "replay",
    ...source.value,
    policy: activePolicy.value,
    against: compares.value ? otherPolicy.value : undefined,
    retry: retry.value || undefined,
  });
}

export function suggest() {
  // So that the same suggestion as last time is taken again.
  suggester.stop("idle");
  suggester.start({ kind: "suggest", ...source.value });
}
