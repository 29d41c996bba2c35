import { presets as builtIn } from "../../pkg/weir_web";

export const presets = builtIn();

export function presetNamed(slug: string) {
  return presets.find((preset) => preset.slug === slug);
}
