/** The workspace's two policies, and the one of them that is tried and replayed. */

import { computed } from "@preact/signals";
import { check_policy } from "../../pkg/weir_web";
import { policyField, type SideName } from "./model";
import { field, replace } from "./store";

function policy(side: SideName) {
  const text = field(policyField(side));
  const problems = computed(() => check_policy(text.value));
  return { side, name: side.toUpperCase(), text, problems };
}

export const policies = { a: policy("a"), b: policy("b") };

export const activeSide = field("active");
export const activePolicy = computed(() => policies[activeSide.value].text.value);
export const activeProblems = computed(() => policies[activeSide.value].problems.value);

const other = computed(() => policies[activeSide.value === "a" ? "b" : "a"]);
export const otherPolicy = computed(() => other.value.text.value);
export const otherProblems = computed(() => other.value.problems.value);

/** `by` is the subject of a sentence, such as "The suggestion". */
export function replaceActivePolicy(by: string, text: string) {
  const { side, name } = policies[activeSide.value];
  replace(by, { [policyField(side)]: text }, `${by} replaced policy ${name}.`);
}
