import { computed, signal } from "@preact/signals";
import { check_policy } from "../../pkg/weir_web";
import starter from "./starter.yaml?raw";

/** The policy that requests are tried on, and that a log is replayed through. */
export const ownPolicy = signal(starter);
export const ownProblems = computed(() => check_policy(ownPolicy.value));
