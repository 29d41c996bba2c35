import { autocompletion } from "@codemirror/autocomplete";
import { setDiagnostics } from "@codemirror/lint";
import { Annotation, EditorState } from "@codemirror/state";
import { EditorView, keymap, lineNumbers, tooltips } from "@codemirror/view";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Problem } from "../../pkg/weir_web";
import { Icon } from "../ui/Icon";
import { Prose } from "../ui/Prose";
import { completeFrom } from "./completion";
import { highlight } from "./highlight";
import { hoverHelp } from "./hover";
import { keys } from "./keys";
import { look } from "./look";
import { type Language, schemas } from "./schemas";

export interface Props {
  label: string;
  text: string;
  problems: Problem[];
  language: Language;
  /** Absent if the text is read-only. */
  onChange?(text: string): void;
  /** Someone tried to type into read-only text. */
  onRefusedEdit?(): void;
}

const fromOutside = Annotation.define<true>();

/** It has no history of its own: undo is the workspace's. */
export function CodeEditor(props: Props) {
  const { label, text, problems } = props;
  const schema = schemas[props.language];
  const isReadOnly = !props.onChange;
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
        EditorState.readOnly.of(isReadOnly),
        EditorView.domEventObservers({
          keydown({ key, ctrlKey, metaKey }) {
            const edits = key.length === 1 || ["Enter", "Backspace", "Delete"].includes(key);
            if (edits && !ctrlKey && !metaKey) latest.current.onRefusedEdit?.();
          },
          beforeinput: () => latest.current.onRefusedEdit?.(),
          paste: () => latest.current.onRefusedEdit?.(),
        }),
        hoverHelp(schema),
        highlight,
        look,
        tooltips({ position: "fixed" }),
        // Nothing is selected until an arrow key is pressed, so Enter keeps what was typed.
        autocompletion({ override: [completeFrom(schema)], icons: false, selectOnOpen: false }),
        keymap.of(keys),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
        EditorView.updateListener.of(({ docChanged, transactions, state }) => {
          if (docChanged && !transactions.some((change) => change.annotation(fromOutside))) {
            latest.current.onChange?.(state.doc.toString());
          }
        }),
      ],
    });
    view.current = editor;
    return () => editor.destroy();
  }, [label, schema, isReadOnly]);

  useLayoutEffect(() => {
    const editor = view.current;
    if (!editor) return;
    const shown = editor.state.doc.toString();
    const wanted = editor.state.toText(text).toString();
    if (shown !== wanted) {
      const changes = difference(shown, wanted);
      const selection = editor.hasFocus
        ? { anchor: changes.from + changes.insert.length }
        : undefined;
      editor.dispatch({ changes, selection, annotations: fromOutside.of(true) });
    }
    const marks = problems.map(({ from, to, message, help }) => ({
      from,
      to,
      severity: "error" as const,
      message: help ? `${message}; ${help}` : message,
    }));
    editor.dispatch(setDiagnostics(editor.state, marks));
  }, [text, problems, label, isReadOnly]);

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
