/** The fragment chooses what is shown: `#/service`, `#/try`, `#/replay`, `#/<preset>` or a link. */

import { batch, signal } from "@preact/signals";
import { example, openExample } from "../rehearse/subject";
import { messageOf } from "../ui/format";
import { decodeLink, SHARE_PREFIX } from "../workspace/link";
import { STARTER } from "../workspace/model";
import { fromFile, type Opened, type Parcel } from "../workspace/parcel";
import { presetNamed } from "../workspace/presets";
import { openServedWorkspace } from "../workspace/served";
import { replace, workspace } from "../workspace/store";

const VIEWS = ["service", "try", "replay"] as const;

/** An example is shown in the view of the service. */
export const view = signal<(typeof VIEWS)[number]>("service");
export const openingError = signal<string | null>(null);

/** From an example, it holds that example alone and none of the user's work. */
export function parcel(): Parcel {
  if (!example.value) return { view: view.value, workspace: workspace.value };
  const { preset, texts, variants } = example.value;
  return { view: preset.slug, workspace: { ...STARTER, ...texts, origin: preset.slug }, variants };
}

function show(name: string) {
  const [own, preset] = [VIEWS.find((known) => known === (name || "service")), presetNamed(name)];
  if (!own && !preset) throw new Error(`There is no preset named “${name}”.`);
  batch(() => {
    view.value = own ?? "service";
    if (preset) openExample(preset);
    else example.value = null;
  });
}

/** The address then names only the view, so that a reload does not open the same thing again. */
function adopt(opened: Opened, what: string, navigate: "pushState" | "replaceState") {
  const name = VIEWS.find((known) => known === opened.view) ?? "service";
  batch(() => {
    replace(`Open ${what}`, opened.workspace, `Opened ${what} in your workspace.`);
    show(name);
  });
  history[navigate](null, "", `#/${name}`);
}

async function openLink(fragment: string) {
  const opened = await decodeLink(fragment);
  const preset = presetNamed(opened.view);
  if (!preset) return adopt(opened, "the link", "replaceState");
  const { policyA, policyB, scenario } = { ...STARTER, ...opened.workspace };
  batch(() => {
    view.value = "service";
    openExample(preset, opened.variants, { policyA, policyB, scenario });
  });
}

export async function reportErrors(open: () => Promise<void> | void) {
  openingError.value = null;
  try {
    await open();
  } catch (error) {
    openingError.value = messageOf(error);
  }
}

export function openFile(file: File) {
  return reportErrors(async () => adopt(await fromFile(file), file.name, "pushState"));
}

function follow() {
  const { hash } = location;
  return reportErrors(() =>
    hash.startsWith(SHARE_PREFIX) ? openLink(hash) : show(hash.replace(/^#\/?/, "")),
  );
}

export async function openFirstView() {
  await openServedWorkspace();
  addEventListener("hashchange", follow);
  await follow();
}
