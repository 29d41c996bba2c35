/** Says what the field or the value under the pointer means. */

import { hoverTooltip } from "@codemirror/view";
import type { JSONSchema7 } from "json-schema";
import { placeAtEnd } from "./place";
import { describe, describeValue, shapesAt } from "./shapes";

function helpFor(root: JSONSchema7, before: string, word: string, isField: boolean) {
  const path = placeAtEnd(isField ? `${before}${word}: ` : before)?.path;
  if (!path) return undefined;
  const found = shapesAt(root, path);
  return isField ? describe(found) : describeValue(found, path, word);
}

export function hoverHelp(root: JSONSchema7) {
  return hoverTooltip(({ state }, position) => {
    const line = state.doc.lineAt(position);
    const column = position - line.from;
    const words = Array.from(line.text.matchAll(/([\w.-]+)(:?)/g));
    const match = words.find(({ index, 0: all }) => index <= column && column < index + all.length);
    if (!match) return null;
    const [from, word = "", colon] = [line.from + match.index, match[1], match[2]];
    const help = helpFor(root, state.sliceDoc(0, from), word, colon === ":");
    if (!help) return null;
    const dom = Object.assign(document.createElement("div"), { className: "cm-help" });
    for (const [at, textContent] of help.split(/`([^`]*)`/).entries()) {
      dom.append(Object.assign(document.createElement(at % 2 ? "code" : "span"), { textContent }));
    }
    return { pos: from, end: from + word.length, above: true, create: () => ({ dom }) };
  });
}
