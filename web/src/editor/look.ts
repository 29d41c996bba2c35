import { EditorView } from "@codemirror/view";

export const look = EditorView.theme({
  "&": { fontSize: "12px" },
  "&.cm-focused": { outline: "2px solid var(--accent)", outlineOffset: "-2px" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.6" },
  ".cm-content": { padding: "8px 0", caretColor: "var(--ink)" },
  // A wrapped line hangs, or it would read as a field at the top level.
  ".cm-line": { paddingLeft: "9ch", textIndent: "-8ch" },
  ".cm-field": { color: "var(--accent)" },
  ".cm-aside": { color: "var(--muted)" },
  ".cm-gutters": { background: "transparent", border: "none", color: "var(--muted)" },
  ".cm-lineNumbers .cm-gutterElement": { minWidth: "30px", padding: "0 4px" },
  ".cm-tooltip": {
    background: "var(--surface)",
    border: "1px solid var(--line-strong)",
    borderRadius: "8px",
    boxShadow: "var(--float)",
    maxWidth: "min(380px, 90vw)",
  },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { fontFamily: "var(--mono)", padding: "4px" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "3px 8px", borderRadius: "4px" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": {
    background: "var(--accent)",
    color: "var(--surface)",
  },
  ".cm-tooltip.cm-completionInfo, .cm-diagnostic, .cm-help": {
    padding: "8px 10px",
    fontSize: "13px",
  },
  ".cm-diagnostic-error": { border: "none" },
  ".cm-lintRange-error": {
    backgroundImage: "none",
    textDecoration: "underline wavy var(--refused)",
    textUnderlineOffset: "3px",
  },
});
