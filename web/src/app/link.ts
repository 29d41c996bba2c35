/** Share links: `#share=<version>.<base64url of deflated JSON>`. A fragment never reaches a server. */

export interface SharedSide {
  variant: string;
  policy: string;
  /** Empty for the scenario's own. */
  retry: string;
}

export type Shared =
  | { view: "rehearse"; preset: string; scenario: string; sides: [SharedSide, SharedSide] }
  | { view: "try" | "replay"; policy: string };

export const SHARE_PREFIX = "#share=";
const VERSION = "1";
const MAX_BYTES = 1 << 20;
const DAMAGED = "This link is damaged: part of it may have been lost when it was copied.";
const TOO_LARGE = "A link holds at most 1 MiB of text, and this is more.";

export async function encodeLink(shared: Shared): Promise<string> {
  const json = new Blob([JSON.stringify(shared)]);
  if (json.size > MAX_BYTES) throw new Error(TOO_LARGE);
  const packed = new Response(json.stream().pipeThrough(new CompressionStream("deflate")));
  const bytes = new Uint8Array(await packed.arrayBuffer());
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  const urlSafe = base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return `${SHARE_PREFIX}${VERSION}.${urlSafe}`;
}

export async function decodeLink(fragment: string): Promise<Shared> {
  const [, version, payload] = /^(\d+)\.(.*)$/.exec(fragment.slice(SHARE_PREFIX.length)) ?? [];
  if (payload === undefined) throw new Error(DAMAGED);
  if (version !== VERSION) {
    throw new Error(`This link has format ${version}; this playground reads format ${VERSION}.`);
  }
  let size = 0;
  const bounded = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, output) {
      size += chunk.length;
      if (size > MAX_BYTES) output.error();
      else output.enqueue(chunk);
    },
  });
  try {
    const binary = atob(payload.replaceAll("-", "+").replaceAll("_", "/"));
    const packed = new Blob([Uint8Array.from(binary, (char) => char.charCodeAt(0))]);
    const json = packed.stream().pipeThrough(new DecompressionStream("deflate"));
    const value: unknown = await new Response(json.pipeThrough(bounded)).json();
    if (isShared(value)) return value;
  } catch {
    if (size > MAX_BYTES) throw new Error(TOO_LARGE);
  }
  throw new Error(DAMAGED);
}

function hasText<K extends string>(
  value: unknown,
  ...fields: K[]
): value is Record<K, string> & Record<string, unknown> {
  const record: Record<string, unknown> = Object(value);
  return fields.every((field) => typeof record[field] === "string");
}

function isShared(value: unknown): value is Shared {
  if (!hasText(value, "view")) return false;
  if (value.view === "try" || value.view === "replay") return hasText(value, "policy");
  const { sides } = value;
  return (
    value.view === "rehearse" &&
    hasText(value, "preset", "scenario") &&
    Array.isArray(sides) &&
    sides.length === 2 &&
    sides.every((side) => hasText(side, "variant", "policy", "retry"))
  );
}
