/** Finds what a JSON Schema, which the Rust types generate, says of a place in a document. */

import type { JSONSchema7, JSONSchema7Definition } from "json-schema";
import { clients } from "../engine/clients";

/** Every shape that `schema` allows. A list stands for its items too, since paths skip lists. */
export function shapes(root: JSONSchema7, schema?: JSONSchema7Definition): JSONSchema7[] {
  if (typeof schema !== "object") return [];
  const parts = [
    schema.$ref ? root.definitions?.[schema.$ref.split("/").at(-1) ?? ""] : undefined,
    ...[schema.items ?? []].flat(),
    ...(schema.anyOf ?? []),
    ...(schema.oneOf ?? []),
    ...(schema.allOf ?? []),
  ];
  return [schema, ...parts.flatMap((part) => shapes(root, part))];
}

export function shapesAt(root: JSONSchema7, path: string[]): JSONSchema7[] {
  return path.reduce(
    (parents, field) =>
      parents.flatMap(({ properties = {}, additionalProperties }) =>
        shapes(root, Object.hasOwn(properties, field) ? properties[field] : additionalProperties),
      ),
    shapes(root, root),
  );
}

export function describe(found: JSONSchema7[]): string | undefined {
  return found.find((shape) => shape.description)?.description;
}

/** What one of a field's choices means. */
export function describeValue(found: JSONSchema7[], path: string[], value: string) {
  if (["retry", "client"].includes(path.at(-1) ?? "")) {
    return clients.find(({ name }) => name === value)?.about;
  }
  const descriptions = found.map((shape: JSONSchema7 & { enumDescriptions?: string[] }) => {
    return shape.enumDescriptions?.[shape.enum?.indexOf(value) ?? -1];
  });
  return descriptions.find(Boolean);
}
