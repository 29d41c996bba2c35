import type { Mapping, Report } from "../../pkg/weir_web";

export interface Rehearse {
  kind: "rehearse";
  policy: string;
  scenario: string;
  retry: string | undefined;
}

export interface Rehearsed {
  /** The outcome, as a `Flow` is made from it. */
  packed: Uint8Array;
  /** Why the run ended early. */
  overrun: string | undefined;
}

export interface Source {
  /** Files cannot be compared once they have been sent to a worker, so each choice has a number. */
  choice: number;
  files: File[];
  mapping: Mapping;
}

export interface Replay extends Source {
  kind: "replay";
  policy: string;
  retry: string | undefined;
}

export interface Replayed {
  report: Report;
  fields: string[];
}

export interface Suggest extends Source {
  kind: "suggest";
}

export type Job = Rehearse | Replay | Suggest;

/** A job under way. It yields its progress after each slice. */
export type Work<T> = AsyncGenerator<number, T>;

export type Order = { module: WebAssembly.Module } | { id: number; job: Job | null };

export type Answer<T> = { id: number } & ({ progress: number } | { result: T } | { error: string });
