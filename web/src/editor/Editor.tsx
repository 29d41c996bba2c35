import { acceptCompletion, autocompletion } from "@codemirror/autocomplete";
import {
  history,
  historyKeymap,
  insertNewlineKeepIndent,
  standardKeymap,
} from "@codemirror/commands";
import { setDiagnostics } from "@codemirror/lint";
import { Annotation } from "@codemirror/state";
import { EditorView, keymap, lineNumbers, tooltips } from "@codemirror/view";
import type { JSONSchema7 } from "json-schema";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Problem } from "../../pkg/weir_web";
import { Icon } from "../ui/Icon";
import { Prose } from "../ui/Prose";
import { completeFrom } from "./completion";
import { highlight } from "./highlight";
import { look } from "./look";

interface Props {
  label: string;
  text: string;
  problems: Problem[];
  schema: JSONSchema7;
  onChange(text: string): void;
}

/** Tab is left alone unless it completes, so it still moves the focus. */
const keys = [
  { key: "Tab", run: acceptCompletion },
  { key: "Enter", run: insertNewlineKeepIndent },
  ...standardKeymap,
  ...historyKeymap,
];

const fromOutside = Annotation.define<true>();

/** Give it a `key` for each document, so that undo never crosses from one to another. */
export function Editor(props: Props) {
  const { label, text, problems, schema } = props;
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView | null>(null);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    if (!host.current) return;
    const editor = new EditorView({
      parent: host.current,
      doc: latest.current.text,
      extensions: [
        lineNumbers(),
        history(),
        highlight,
        look,
        tooltips({ position: "fixed" }),
        autocompletion({ override: [completeFrom(schema)], icons: false }),
        keymap.of(keys),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
        EditorView.updateListener.of(({ docChanged, transactions, state }) => {
          if (docChanged && !transactions.some((change) => change.annotation(fromOutside))) {
            latest.current.onChange(state.doc.toString());
          }
        }),
      ],
    });
    view.current = editor;
    return () => editor.destroy();
  }, [label, schema]);

  useLayoutEffect(() => {
    const editor = view.current;
    if (!editor) return;
    const shown = editor.state.doc.toString();
    const wanted = editor.state.toText(text).toString();
    if (shown !== wanted) {
      editor.dispatch({ changes: difference(shown, wanted), annotations: fromOutside.of(true) });
    }
    const marks = problems.map(({ from, to, message, help }) => ({
      from,
      to,
      severity: "error" as const,
      message: help ? `${message}; ${help}` : message,
    }));
    editor.dispatch(setDiagnostics(editor.state, marks));
  }, [text, problems]);

  const reveal = ({ from, to }: Problem) => {
    view.current?.dispatch({ selection: { anchor: from, head: to }, scrollIntoView: true });
    view.current?.focus();
  };

  return (
    <div class="editor">
      <div class="editor-text" ref={host} />
      <div class="problems" role="status">
        {problems.map((problem) => (
          <button type="button" onClick={() => reveal(problem)}>
            <Icon name="warning" />
            <span>
              <b>Line {problem.line}:</b> <Prose text={problem.message} />
              {problem.help && (
                <small>
                  <Prose text={problem.help} />
                </small>
              )}
            </span>
          </button>
        ))}
      </div>
    </div>
  );
}

/** The smallest single change, so that the cursor and the scroll position stay put. */
function difference(before: string, after: string) {
  const shortest = Math.min(before.length, after.length);
  let start = 0;
  while (start < shortest && before[start] === after[start]) start++;
  let end = 0;
  while (end < shortest - start && before.at(-1 - end) === after.at(-1 - end)) end++;
  return { from: start, to: before.length - end, insert: after.slice(start, after.length - end) };
}
