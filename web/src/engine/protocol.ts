import type { Outcome } from "../../pkg/weir_web";

export interface Rehearse {
  kind: "rehearse";
  policy: string;
  scenario: string;
  retry: string | undefined;
}

export interface Rehearsed {
  outcome: Outcome;
  /** Why the run ended early. */
  overrun: string | undefined;
  milliseconds: number;
}

export type Job = Rehearse;

export type Order = { module: WebAssembly.Module } | { id: number; job: Job | null };

export type Answer<T> = { id: number } & ({ progress: number } | { result: T } | { error: string });
