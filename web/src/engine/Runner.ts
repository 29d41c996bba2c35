import { batch, computed, signal } from "@preact/signals";
import { generation } from "../workspace/store";
import type { Answer, Job, Order } from "./protocol";
import { compiled, logsModule } from "./wasm";

export type Status =
  | { state: "idle" | "done" | "cancelled" }
  | { state: "running"; progress: number }
  | { state: "failed"; error: string };

/** How long the last result may stay, marked as out of date, so that typing does not flicker. */
const STALE_MS = 400;

/**
 * A worker and the result of its job. Starting a job abandons the one before. A job that stops,
 * fails or takes long leaves no result, since the last one was made from other text.
 */
export class Runner<J extends Job, Result> {
  readonly status = signal<Status>({ state: "idle" });
  readonly result = signal<Result | null>(null);
  /** The job that made the result. */
  readonly stamp = signal<J | null>(null);
  /** So that a render need not follow every report of progress. */
  readonly state = computed(() => this.status.value.state);
  #worker: Worker | undefined;
  #id = 0;
  #job: J | null = null;
  #generation = 0;
  #expiry: number | undefined;

  start(job: J) {
    this.#worker ??= this.#spawn(job);
    batch(() => {
      if (this.#generation !== generation.peek()) this.#settle(null);
      this.#generation = generation.peek();
      this.#expiry ??= setTimeout(() => this.#settle(null), STALE_MS);
      this.#order(job, { state: "running", progress: 0 });
    });
  }

  stop(state: "idle" | "cancelled") {
    batch(() => {
      this.#settle(null);
      this.#order(null, { state });
    });
  }

  #settle(result: Result | null) {
    clearTimeout(this.#expiry);
    this.#expiry = undefined;
    batch(() => {
      this.result.value = result;
      this.stamp.value = result === null ? null : this.#job;
    });
  }

  #order(job: J | null, status: Status) {
    this.#id += 1;
    this.#job = job;
    this.#worker?.postMessage({ id: this.#id, job } satisfies Order);
    this.status.value = status;
  }

  #spawn({ kind }: J) {
    const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    const module = kind === "rehearse" || kind === "sweep" ? compiled : logsModule;
    worker.postMessage({ module } satisfies Order);
    worker.onerror = () => this.#fail("The worker could not start. Reload the page.");
    worker.onmessage = ({ data }: MessageEvent<Answer<Result>>) => {
      if (data.id !== this.#id) return;
      if ("error" in data) return this.#fail(data.error);
      if ("progress" in data) {
        this.status.value = { state: "running", progress: data.progress };
        return;
      }
      batch(() => {
        this.#settle(data.result);
        this.status.value = { state: "done" };
      });
    };
    return worker;
  }

  /** A trap leaves the module's memory in doubt, so the next job gets a new worker. */
  #fail(error: string) {
    this.#worker?.terminate();
    this.#worker = undefined;
    batch(() => {
      this.#settle(null);
      this.status.value = { state: "failed", error };
    });
  }
}
