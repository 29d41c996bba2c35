/** Colours fields, comments and punctuation. A YAML grammar would add 25 kB for the same three. */

import { Decoration, type EditorView, MatchDecorator, ViewPlugin } from "@codemirror/view";
import { TOKEN } from "./place";

const field = Decoration.mark({ class: "cm-field" });
const aside = Decoration.mark({ class: "cm-aside" });

const decorator = new MatchDecorator({
  regexp: new RegExp(TOKEN),
  decoration: ([token, name]) => (name ? field : /^["']/.test(token) ? null : aside),
});

export const highlight = ViewPlugin.define(
  (view: EditorView) => ({
    marks: decorator.createDeco(view),
    update(update) {
      this.marks = decorator.updateDeco(update, this.marks);
    },
  }),
  { decorations: (plugin) => plugin.marks },
);
