/** Completion of field names and values, from a JSON Schema that the Rust types generate. */

import type { Completion, CompletionSource } from "@codemirror/autocomplete";
import type { JSONSchema7, JSONSchema7Definition } from "json-schema";
import { placeAtEnd } from "./place";

/** Every shape that `schema` allows. A list stands for its items too, since paths skip lists. */
function shapes(root: JSONSchema7, schema: JSONSchema7Definition | undefined): JSONSchema7[] {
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

function shapesAt(root: JSONSchema7, path: string[]): JSONSchema7[] {
  return path.reduce(
    (parents, field) =>
      parents.flatMap(({ properties = {}, additionalProperties }) =>
        shapes(root, Object.hasOwn(properties, field) ? properties[field] : additionalProperties),
      ),
    shapes(root, root),
  );
}

function fields(root: JSONSchema7, shape: JSONSchema7): Completion[] {
  return Object.entries(shape.properties ?? {}).map(([label, schema]) => ({
    label,
    apply: `${label}: `,
    info: shapes(root, schema).find((part) => part.description)?.description,
  }));
}

function values(shape: JSONSchema7): Completion[] {
  const isBoolean = [shape.type].flat().includes("boolean");
  const choices = [shape.const, shape.enum, shape.examples, isBoolean ? [true, false] : []].flat();
  return choices
    .filter((choice) => choice !== undefined && typeof choice !== "object")
    .map((choice) => ({ label: String(choice), info: shape.description }));
}

export function completeFrom(root: JSONSchema7): CompletionSource {
  return (context) => {
    const word = context.matchBefore(/[\w/.][\w/.-]*/);
    if (!word && !context.explicit) return null;
    const from = word?.from ?? context.pos;
    const place = placeAtEnd(context.state.sliceDoc(0, from));
    if (!place) return null;
    const options = shapesAt(root, place.path).flatMap((shape) =>
      place.expects === "field" ? fields(root, shape) : values(shape),
    );
    return { from, options, validFor: /^[\w/.-]*$/ };
  };
}
