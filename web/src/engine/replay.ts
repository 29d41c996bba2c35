import { type Log, LogReader, Replay as Replaying } from "../../pkg/weir_web";
import type { Replay, Replayed, Source, Suggest, Work } from "./protocol";

const REQUESTS_IN_A_SLICE = 20_000;
/** The part of the progress bar that reading takes. */
const READING = 0.6;

/** The last log read, so that an edit of the policy need not read it again. */
let kept: { source: string; log: Log } | undefined;

async function* read({ choice, files, mapping }: Source, policy?: string): Work<Log> {
  const source = JSON.stringify([choice, mapping]);
  if (kept?.source === source && kept.log.serves({ mapping, policy })) return kept.log;
  kept?.log.free();
  kept = undefined;

  const reader = new LogReader({ mapping, policy });
  const total = files.reduce((sum, file) => sum + file.size, 0);
  let done = 0;
  let isRead = false;
  try {
    for (const file of files) {
      reader.start_file(file.name);
      const chunks = open(file, (bytes) => {
        done += bytes;
      });
      for (let chunk = await chunks.next(); chunk; chunk = await chunks.next()) {
        reader.feed(chunk);
        yield (READING * done) / total;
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

function open(file: File, onRead: (bytes: number) => void) {
  const counted = file.stream().pipeThrough<Uint8Array<ArrayBuffer>>(
    new TransformStream({
      transform(chunk, output) {
        onRead(chunk.length);
        output.enqueue(chunk);
      },
    }),
  );
  const isGzip = file.name.toLowerCase().endsWith(".gz");
  const chunks = (
    isGzip ? counted.pipeThrough(new DecompressionStream("gzip")) : counted
  ).getReader();
  const unreadable = (error: Error) => {
    throw new Error(`${file.name} cannot be read${isGzip ? " as gzip" : ""}: ${error.message}`);
  };
  return { next: () => chunks.read().then(({ value }) => value, unreadable) };
}

export async function* replay(job: Replay): Work<Replayed> {
  const log = yield* read(job, job.policy);
  const fields = log.fields();
  const replaying = new Replaying(log, job.policy, job.retry);
  try {
    for (let played = 0; played < 1; played = replaying.advance(REQUESTS_IN_A_SLICE)) {
      yield READING + (1 - READING) * played;
    }
    return { report: replaying.finish(), fields };
  } finally {
    replaying.free();
  }
}

export async function* suggest(job: Suggest, onProgress: (fraction: number) => void): Work<string> {
  const log = yield* read(job);
  const purpose = { mapping: job.mapping, policy: undefined };
  return log.suggest(purpose, (fraction) => onProgress(READING + (1 - READING) * fraction));
}
