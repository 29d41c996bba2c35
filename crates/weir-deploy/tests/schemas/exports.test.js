// Checks the resources beside this file, which a Rust test keeps equal to what Weir exports,
// against validators generated from Istio's and Envoy Gateway's published definitions.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { ClientTrafficPolicy } from "@kubernetes-models/envoy-gateway/gateway.envoyproxy.io/v1alpha1/ClientTrafficPolicy";
import { EnvoyExtensionPolicy } from "@kubernetes-models/envoy-gateway/gateway.envoyproxy.io/v1alpha1/EnvoyExtensionPolicy";
import { EnvoyPatchPolicy } from "@kubernetes-models/envoy-gateway/gateway.envoyproxy.io/v1alpha1/EnvoyPatchPolicy";
import { EnvoyProxy } from "@kubernetes-models/envoy-gateway/gateway.envoyproxy.io/v1alpha1/EnvoyProxy";
import { WasmPlugin } from "@kubernetes-models/istio/extensions.istio.io/v1alpha1/WasmPlugin";
import { EnvoyFilter } from "@kubernetes-models/istio/networking.istio.io/v1alpha3/EnvoyFilter";
import { parseAllDocuments } from "yaml";

const MODELS = { WasmPlugin, EnvoyFilter, EnvoyExtensionPolicy, EnvoyPatchPolicy, EnvoyProxy, ClientTrafficPolicy };
const FREE_FORM = ["pluginConfig", "config", "value"];

// kubectl reads YAML 1.1, in which a bare `no` is false.
const text = readFileSync(new URL("exports.yaml", import.meta.url), "utf8");
const resources = parseAllDocuments(text, { version: "1.1" }).map((document) => document.toJS());

function* members(parent) {
  for (const [name, value] of Object.entries(parent)) {
    yield [parent, name];
    if (typeof value === "object" && !FREE_FORM.includes(name)) yield* members(value);
  }
}

test("there are resources of every kind", () => {
  assert.deepEqual(new Set(resources.map(({ kind }) => kind)), new Set(Object.keys(MODELS)));
});

for (const [index, resource] of resources.entries()) {
  const validate = () => new MODELS[resource.kind](resource).validate();

  test(`${resource.kind} ${index} fits its schema`, validate);

  // The validators pass over a field that they do not know, whatever its value.
  test(`${resource.kind} ${index} has only fields that its schema knows`, () => {
    for (const [parent, name] of members(resource.spec)) {
      if (name === "config" || name === "value") continue;
      const value = parent[name];
      parent[name] = 0.5;
      assert.throws(validate, undefined, name);
      parent[name] = value;
    }
  });

  if (!["WasmPlugin", "EnvoyExtensionPolicy"].includes(resource.kind)) continue;

  test(`${resource.kind} ${index} keeps text as text`, () => {
    const policy = resource.spec.pluginConfig ?? resource.spec.wasm[0].config;
    assert.deepEqual(policy.exempt.keys.peer, ["no", "007", "1.10", "1e3", "12:30", "2", "3.0", "3", "-0"]);
  });
}
