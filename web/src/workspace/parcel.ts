/** What a share link or an exported file holds, in each format that there has been. */

import { read_retries, write_retries } from "../../pkg/weir_web";
import { STARTER, toWorkspace, type Workspace } from "./model";

export const FORMAT = 2;

export interface Parcel {
  /** `service`, `try`, `replay`, or the slug of an example. */
  view: string;
  workspace: Workspace;
  /** For an example, the variant on each side. */
  variants?: string[];
}

/** As a parcel, but a link of format 1 has only some of the workspace. */
export type Opened = Omit<Parcel, "workspace"> & { workspace: Partial<Workspace> };

function text(value: unknown): string {
  if (typeof value !== "string") throw new TypeError("not text");
  return value;
}

/** Format 1 kept each side's way of retrying beside the scenario. It now goes into the text. */
function withRetries(scenario: string, sides: string[]): string {
  const own = read_retries(scenario);
  const [a = "", b = ""] = sides.map((retry, index) => retry || own[index]);
  const written = sides.some(Boolean) ? write_retries(scenario, a, b) : scenario;
  const lines = sides.map((retry, index) => retry && `side_${"ab"[index]}: { retry: ${retry} }\n`);
  // Text that is not YAML cannot be edited in place, but must lose nothing.
  return written ?? lines.join("") + scenario;
}

function fromFormat1(link: Record<string, unknown>): Opened {
  if (link.view === "try" || link.view === "replay") {
    return { view: link.view, workspace: { policyA: text(link.policy), active: "a" } };
  }
  const [a, b] = link.sides as Record<string, unknown>[];
  if (link.view !== "rehearse" || !a || !b) throw new TypeError("not a comparison");
  const workspace = {
    origin: text(link.preset),
    policyA: text(a.policy),
    policyB: text(b.policy),
    scenario: withRetries(text(link.scenario), [text(a.retry), text(b.retry)]),
    sweep: STARTER.sweep,
  };
  return { view: "service", workspace };
}

export function unknownFormat(format: unknown, holder: string): Error | undefined {
  if (format === 1 || format === FORMAT) return undefined;
  return new Error(
    `${holder} has format ${format}; this playground reads formats 1 and ${FORMAT}.`,
  );
}

/** Throws if `value` is not of that format. */
export function readParcel(format: number, value: unknown): Opened {
  const parcel = value as Record<string, unknown>;
  if (format === 1) return fromFormat1(parcel);
  const variants = (parcel.variants as unknown[] | undefined)?.map(text);
  return { view: text(parcel.view), workspace: toWorkspace(parcel.workspace), variants };
}

const MAX_FILE_BYTES = 16 << 20;

export function toFile(parcel: Parcel): string {
  return `${JSON.stringify({ weir_workspace: FORMAT, ...parcel }, null, 2)}\n`;
}

export async function fromFile(file: File): Promise<Opened> {
  const foreign = new Error(`${file.name} is not a workspace that the playground exported.`);
  if (file.size > MAX_FILE_BYTES) throw foreign;
  const json = await file.text();
  let newer: Error | undefined;
  try {
    const value = JSON.parse(json);
    if (value.weir_workspace > FORMAT) newer = unknownFormat(value.weir_workspace, file.name);
    if (value.weir_workspace === FORMAT) return readParcel(FORMAT, value);
  } catch {}
  throw newer ?? foreign;
}
