import type { Side } from "../../pkg/weir_web";
import type { Mapping, Report } from "../../pkg/weir_web_logs";

export interface Rehearse {
  kind: "rehearse";
  policy: string;
  scenario: string;
  side: Side;
}

export interface Sweep extends Omit<Rehearse, "kind"> {
  kind: "sweep";
  path: string;
  values: number[];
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
  /** A second policy to compare it with. */
  against?: string;
  retry: string | undefined;
}

export interface Replayed {
  report: Report;
  /** Every refused caller. */
  csv: string;
  fields: string[];
}

export interface Suggest extends Source {
  kind: "suggest";
  /** Fits a scenario to the log, in place of a policy. */
  scenario?: boolean;
}

export type Job = Rehearse | Sweep | Replay | Suggest;

/** A job under way. It yields its progress after each slice. */
export type Work<T> = AsyncGenerator<number, T>;

/** The first gives the simulator's module, or the address of the one that reads logs. */
export type Order = { module: WebAssembly.Module | string } | { id: number; job: Job | null };

export type Answer<T> = { id: number } & ({ progress: number } | { result: T } | { error: string });
