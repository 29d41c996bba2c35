/** What a workspace holds. Storage, links and exported files all carry this shape. */

import starterPolicy from "./starter-policy.yaml?raw";
import starterScenario from "./starter-scenario.yaml?raw";

export type SideName = "a" | "b";

/** A request to try, and the reply that the service would give, as they were typed. */
const STARTER_REQUEST = {
  method: "GET",
  path: "/orders",
  ip: "192.0.2.1",
  host: "api.example.com",
  route: "",
  peer: "",
  headers: "",
  claims: "",
  attributes: "",
  request_body: "",
  status: "200",
  milliseconds: "400",
  reply_headers: "",
  body: "",
};

export type RequestDraft = typeof STARTER_REQUEST;

/** Which number to sweep. Whatever is empty takes a default from the text. */
const STARTER_SWEEP = { side: "", path: "", from: "", to: "" };

export type SweepChoice = typeof STARTER_SWEEP;

export const STARTER = {
  policyA: starterPolicy,
  policyB: "# What happens with no limit at all.\nlimits: []\n",
  scenario: starterScenario,
  /** The preset that it was copied from, which lends its sliders and its main chart. */
  origin: "",
  /** The policy that requests are tried on, and that a log is replayed through. */
  active: "a" as SideName,
  request: STARTER_REQUEST,
  /** The different requests that have been sent, newest first. */
  tried: [] as RequestDraft[],
  streamRate: 3,
  sweep: STARTER_SWEEP,
  /** The client that refused callers retry as in a replay; empty if they do not. */
  replayRetry: "",
  /** Whether a replay compares the two policies. */
  replayCompares: false,
};

export type Workspace = typeof STARTER;

/** What a rehearsal runs. */
export type Texts = Pick<Workspace, "policyA" | "policyB" | "scenario">;

/** `value` if it has the shape of `model`, which supplies any field that it lacks. */
function conform<T>(value: unknown, model: T): T {
  if (value === undefined) return model;
  if (typeof value !== typeof model || value === null) throw new TypeError("not a workspace");
  if (typeof model !== "object") return value as T;
  if (Array.isArray(model)) {
    return (value as unknown[]).map((item) => conform(item, STARTER_REQUEST)) as T;
  }
  const given = value as Record<string, unknown>;
  const fields = Object.entries(model as object);
  return Object.fromEntries(fields.map(([name, part]) => [name, conform(given[name], part)])) as T;
}

/** Throws if `value` is not a workspace. */
export function toWorkspace(value: unknown): Workspace {
  const workspace = conform(value ?? null, STARTER);
  const streamRate = Math.min(Math.max(workspace.streamRate, 0.5), 50);
  return { ...workspace, streamRate, active: workspace.active === "b" ? "b" : "a" };
}

export function policyField(side: SideName) {
  return side === "a" ? "policyA" : "policyB";
}
