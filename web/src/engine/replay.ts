import { type Log, LogReader, Replay as Replaying } from "../../pkg/weir_web_logs";
import type { Replay, Replayed, Source, Suggest, Work } from "./protocol";

const REQUESTS_IN_A_SLICE = 20_000;
const BYTES_IN_A_SLICE = 1 << 20;
/** Gzip may hold a thousand times its size, and a slice cannot be cancelled. */
const PACKED_BYTES_IN_A_SLICE = 64 << 10;
/** The part of the progress bar that reading takes. */
const READING = 0.6;

/** Hides secret keys. It is random so that an exported report confirms no guess at one. */
const digestKey = crypto.getRandomValues(new Uint8Array(16));

/** The last log read, so that an edit of the policy need not read it again. */
let kept: { source: string; log: Log } | undefined;

/** With no policies, it reads what a suggestion needs. */
async function* read({ choice, files, mapping }: Source, policies: string[]): Work<Log> {
  const source = JSON.stringify([choice, mapping]);
  if (kept?.source === source && kept.log.serves({ mapping, policies })) return kept.log;
  kept?.log.free();
  kept = undefined;

  const reader = new LogReader({ mapping, policies });
  const total = files.reduce((sum, file) => sum + file.size, 0);
  let done = 0;
  let isRead = false;
  try {
    for (const file of files) {
      reader.start_file(file.name);
      for (let start = 0; start < file.size; start += BYTES_IN_A_SLICE) {
        const bytes = await bytesOf(file, start);
        for (let at = 0; at < bytes.length; at += PACKED_BYTES_IN_A_SLICE) {
          const piece = bytes.subarray(at, at + PACKED_BYTES_IN_A_SLICE);
          reader.feed(piece);
          done += piece.length;
          yield (READING * done) / total;
        }
      }
    }
    isRead = true;
  } finally {
    // Finishing frees it too.
    if (!isRead) reader.free();
  }
  kept = { source, log: reader.finish() };
  return kept.log;
}

/** A browser lets a page read a file only as it was when it was chosen. */
async function bytesOf(file: File, start: number) {
  try {
    return new Uint8Array(await file.slice(start, start + BYTES_IN_A_SLICE).arrayBuffer());
  } catch {
    throw new Error(
      `${file.name} has changed or moved since it was chosen. Choose it again, or a copy of it if it is still being written.`,
    );
  }
}

/** Frees the work when it ends or is abandoned. */
async function* drive<T extends { free(): void }, Result>(
  work: T,
  advance: (work: T) => number,
  finish: (work: T) => Result,
): Work<Result> {
  try {
    for (let done = 0; done < 1; done = advance(work)) yield READING + (1 - READING) * done;
    return finish(work);
  } finally {
    work.free();
  }
}

export async function* replay({ policy, against, retry, ...source }: Replay): Work<Replayed> {
  const log = yield* read(source, against === undefined ? [policy] : [policy, against]);
  const findings = yield* drive(
    new Replaying(log, policy, against, retry, digestKey),
    (replaying) => replaying.advance(REQUESTS_IN_A_SLICE),
    (replaying) => replaying.finish(),
  );
  return { ...findings, fields: log.fields() };
}

export async function* suggest(job: Suggest): Work<string> {
  const log = yield* read(job, []);
  return yield* drive(
    job.scenario ? log.fit_scenario(job.mapping) : log.suggest_policy(job.mapping, digestKey),
    (suggesting) => suggesting.advance(),
    (suggesting) => suggesting.text() ?? "",
  );
}
