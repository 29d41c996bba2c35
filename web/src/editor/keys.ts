import {
  acceptCompletion,
  moveCompletionSelection,
  selectedCompletionIndex,
} from "@codemirror/autocomplete";
import { insertNewlineKeepIndent, standardKeymap } from "@codemirror/commands";
import type { EditorView, KeyBinding } from "@codemirror/view";

/** Takes the selected completion or, failing that, the first. */
function complete(view: EditorView): boolean {
  if (selectedCompletionIndex(view.state) === null) moveCompletionSelection(true)(view);
  return acceptCompletion(view);
}

/** Tab is left alone unless it completes, so it still moves the focus. */
export const keys: KeyBinding[] = [
  { key: "Tab", run: complete },
  { key: "Enter", run: insertNewlineKeepIndent, shift: insertNewlineKeepIndent },
  ...standardKeymap,
];
