/** Completion of field names and values, from a JSON Schema that the Rust types generate. */

import type { Completion, CompletionSource } from "@codemirror/autocomplete";
import type { JSONSchema7 } from "json-schema";
import { placeAtEnd } from "./place";
import { describe, describeValue, shapes, shapesAt } from "./shapes";

function fields(root: JSONSchema7, shape: JSONSchema7): Completion[] {
  return Object.entries(shape.properties ?? {}).map(([label, schema]) => ({
    label,
    apply: `${label}: `,
    info: describe(shapes(root, schema)),
  }));
}

function values(shape: JSONSchema7, path: string[]): Completion[] {
  const isBoolean = [shape.type].flat().includes("boolean");
  const choices = [shape.const, shape.enum, shape.examples, isBoolean ? [true, false] : []].flat();
  return choices
    .filter((choice) => choice !== undefined && typeof choice !== "object")
    .map(String)
    .map((label) => ({ label, info: describeValue([shape], path, label) ?? shape.description }));
}

export function completeFrom(root: JSONSchema7): CompletionSource {
  return (context) => {
    const word = context.matchBefore(/[\w/.][\w/.-]*/);
    // A number is the writer's own, and the schema's examples would only get in its way.
    if (!context.explicit && (!word || /^[\d.]/.test(word.text))) return null;
    const from = word?.from ?? context.pos;
    const place = placeAtEnd(context.state.sliceDoc(0, from));
    if (!place) return null;
    const options = shapesAt(root, place.path).flatMap((shape) =>
      place.expects === "field" ? fields(root, shape) : values(shape, place.path),
    );
    return { from, options, validFor: /^[\w/.-]*$/ };
  };
}
