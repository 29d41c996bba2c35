/** Names a side by what ran. It is the trap or the cure only while it runs that very text. */

import { type Outcome, type Preset, type Role, read_retries } from "../../pkg/weir_web";
import type { Rehearse } from "../engine/protocol";
import { textsOf } from "./subject";

export interface Title {
  label: string;
  role?: Role;
}

function variantThatRan({ policy, scenario, side }: Rehearse, preset: Preset) {
  const retries = read_retries(scenario);
  const retriesAs = (index: number) =>
    preset.variants.filter(({ retry }) => retry === undefined || retry === retries[index]);
  const own = side === "a" ? 0 : 1;
  const variant = retriesAs(own).find((candidate) => candidate.policy === policy);
  if (!variant) return undefined;
  const partner = retriesAs(1 - own)[0] ?? variant;
  const slugs = [partner.slug, partner.slug].with(own, variant.slug);
  return textsOf(preset, slugs).scenario === scenario ? variant : undefined;
}

function describe({ scenario, side }: Rehearse, { summary: { limits } }: Outcome): string {
  const named = limits.map(({ kind, shadow }) => (shadow ? `shadow ${kind}` : kind));
  const kinds = [...new Set(named)].map((kind) => kind.replaceAll("_", " "));
  const policy = kinds.length > 2 ? `${limits.length} limits` : kinds.join(" and ") || "no limits";
  const retry = read_retries(scenario)[side === "a" ? 0 : 1];
  const label = retry && retry !== "none" ? `${policy}, retrying as ${retry}` : policy;
  return label.replace(/^./, (first) => first.toUpperCase());
}

export function titleOf(job: Rehearse, outcome: Outcome, preset: Preset | undefined): Title {
  const variant = preset && variantThatRan(job, preset);
  return variant ? { label: variant.label, role: variant.role } : { label: describe(job, outcome) };
}
