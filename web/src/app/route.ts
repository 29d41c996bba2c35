/** The fragment chooses what is shown: `#/<preset>`, `#/try`, `#/replay` or a share link. */

import { signal } from "@preact/signals";
import { openLink, openPreset, preset, presets, scenario, sides } from "../rehearse/state";
import { messageOf } from "../ui/format";
import { openWorkspace } from "../workspace/store";
import { decodeLink, SHARE_PREFIX, type Shared } from "./link";
import { ownPolicy, replaceOwnPolicy } from "./ownPolicy";

export const view = signal<Shared["view"]>("rehearse");
export const linkError = signal<string | null>(null);

export function shared(): Shared {
  if (view.value !== "rehearse") return { view: view.value, policy: ownPolicy.value };
  return {
    view: view.value,
    preset: preset.value.slug,
    scenario: scenario.value,
    sides: [sides[0].choice.value, sides[1].choice.value],
  };
}

async function openShared(fragment: string) {
  const link = await decodeLink(fragment);
  if (link.view === "rehearse") openLink(link.preset, link.scenario, link.sides);
  else replaceOwnPolicy("The link", link.policy);
  view.value = link.view;
}

function openNamed(name: string) {
  if (name === "try" || name === "replay") {
    view.value = name;
    return;
  }
  const named = name === "" ? preset.value : presets.find(({ slug }) => slug === name);
  if (!named) throw new Error(`There is no preset named “${name}”.`);
  if (named !== preset.value) openPreset(named);
  view.value = "rehearse";
}

async function follow() {
  linkError.value = null;
  try {
    if (location.hash.startsWith(SHARE_PREFIX)) await openShared(location.hash);
    else openNamed(location.hash.replace(/^#\/?/, ""));
  } catch (error) {
    linkError.value = messageOf(error);
  }
}

/** `weir play POLICY` serves the user's file here; the static site holds an empty one. */
async function servedPolicy(): Promise<string> {
  const response = await fetch("policy.yaml", { cache: "no-store" });
  return response.ok ? response.text() : "";
}

export async function openFirstView() {
  openWorkspace(null, {});
  const served = await servedPolicy();
  if (served) {
    replaceOwnPolicy("The file", served);
    if (!location.hash) history.replaceState(null, "", "#/try");
  }
  addEventListener("hashchange", follow);
  await follow();
}
