/** Share links: `#share=<version>.<base64url of deflated JSON>`. A fragment never reaches a server. */

import { FORMAT, type Opened, type Parcel, readParcel, unknownFormat } from "./parcel";

export const SHARE_PREFIX = "#share=";
const MAX_BYTES = 1 << 20;
const DAMAGED = "This link is damaged: part of it may have been lost when it was copied.";
const TOO_LARGE =
  "A link holds at most 1 MiB of text, and this is more. Export the workspace as a file.";

export async function encodeLink(parcel: Parcel): Promise<string> {
  const json = new Blob([JSON.stringify(parcel)]);
  if (json.size > MAX_BYTES) throw new Error(TOO_LARGE);
  const packed = new Response(json.stream().pipeThrough(new CompressionStream("deflate")));
  const bytes = new Uint8Array(await packed.arrayBuffer());
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  const urlSafe = base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return `${SHARE_PREFIX}${FORMAT}.${urlSafe}`;
}

export async function decodeLink(fragment: string): Promise<Opened> {
  const [, version, payload] = /^(\d+)\.(.*)$/.exec(fragment.slice(SHARE_PREFIX.length)) ?? [];
  if (payload === undefined) throw new Error(DAMAGED);
  const unknown = unknownFormat(Number(version), "This link");
  if (unknown) throw unknown;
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
    return readParcel(Number(version), value);
  } catch {
    throw new Error(size > MAX_BYTES ? TOO_LARGE : DAMAGED);
  }
}
