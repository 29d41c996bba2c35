/** The schemas behind completion and help. They come with the editor, after the first result. */

import type { JSONSchema7 } from "json-schema";
import policy from "../../../crates/weir-policy/policy.schema.json?raw";
import scenario from "../../../crates/weir-sim/scenario.schema.json?raw";

export type Language = "policy" | "scenario";

export const schemas: Record<Language, JSONSchema7> = {
  policy: JSON.parse(policy),
  scenario: JSON.parse(scenario),
};
