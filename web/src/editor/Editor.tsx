/** The editor is a fifth of the page's size, so plain text stands in while it is fetched. */

import { signal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import type { CodeEditor, Props } from "./CodeEditor";

/** The longest that it lets a first result go ahead of it. */
const LONGEST_DEFERRAL_MS = 1000;

const loaded = signal<{ CodeEditor: typeof CodeEditor } | "failed" | null>(null);

async function load() {
  loaded.value = await import("./CodeEditor").catch(() => "failed" as const);
}

export function Editor({ defer, ...props }: Props & { defer?: boolean }) {
  useEffect(() => {
    if (loaded.value) return;
    const timer = setTimeout(load, defer ? LONGEST_DEFERRAL_MS : 0);
    return () => clearTimeout(timer);
  }, [defer]);
  const module = loaded.value;
  if (module && module !== "failed") return <module.CodeEditor {...props} />;
  return (
    <pre class="editor-text plain">
      {module && <b role="alert">{"The editor could not be loaded. Reload the page.\n\n"}</b>}
      {props.text}
    </pre>
  );
}
