import type { JSONSchema7 } from "json-schema";
import { clients as builtIn, policy_schema, scenario_schema } from "../../pkg/weir_web";

export const policySchema: JSONSchema7 = JSON.parse(policy_schema());
export const scenarioSchema: JSONSchema7 = JSON.parse(scenario_schema());

/** The ways of retrying that every scenario can name. */
export const clients = builtIn();
