import { batch, computed, signal } from "@preact/signals";
import type { Answer, Job, Order } from "./protocol";
import { compiled } from "./wasm";

export type Status =
  | { state: "idle" | "done" | "cancelled" }
  | { state: "running"; progress: number }
  | { state: "failed"; error: string };

/** A worker and the result of its last finished job. Starting a job abandons the one before. */
export class Runner<J extends Job, Result> {
  readonly status = signal<Status>({ state: "idle" });
  readonly result = signal<Result | null>(null);
  /** So that a render need not follow every report of progress. */
  readonly state = computed(() => this.status.value.state);
  #worker: Worker | undefined;
  #id = 0;

  start(job: J) {
    this.#worker ??= this.#spawn();
    this.#order(job, { state: "running", progress: 0 });
  }

  stop(state: "idle" | "cancelled") {
    this.#order(null, { state });
  }

  #order(job: J | null, status: Status) {
    this.#id += 1;
    this.#worker?.postMessage({ id: this.#id, job } satisfies Order);
    this.status.value = status;
  }

  #spawn() {
    const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    worker.postMessage({ module: compiled } satisfies Order);
    worker.onerror = () => this.#fail("The worker could not start. Reload the page.");
    worker.onmessage = ({ data }: MessageEvent<Answer<Result>>) => {
      if (data.id !== this.#id) return;
      if ("error" in data) return this.#fail(data.error);
      if ("progress" in data) {
        this.status.value = { state: "running", progress: data.progress };
        return;
      }
      batch(() => {
        this.result.value = data.result;
        this.status.value = { state: "done" };
      });
    };
    return worker;
  }

  /** A trap leaves the module's memory in doubt, so the next job gets a new worker. */
  #fail(error: string) {
    this.#worker?.terminate();
    this.#worker = undefined;
    this.status.value = { state: "failed", error };
  }
}
