import { useEffect } from "preact/hooks";
import { example } from "../rehearse/subject";
import { Icon } from "../ui/Icon";
import { announcement, future, past, redo, undo } from "../workspace/store";

/** Text fields that are not the workspace's keep the browser's own undo. */
function onKey(event: KeyboardEvent) {
  const target = event.target instanceof Element ? event.target : null;
  const isForeign = target?.matches("input[type=text], input:not([type]), textarea, [type=search]");
  if (!(event.ctrlKey || event.metaKey) || event.altKey || example.value) return;
  if (isForeign && !target?.closest(".composer")) return;
  const key = event.key.toLowerCase();
  if (key !== "z" && key !== "y") return;
  event.preventDefault();
  if (key === "y" || event.shiftKey) redo();
  else undo();
}

export function UndoButtons() {
  useEffect(() => {
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  // An example is read-only, and undoing would change what is out of sight.
  const [back, forward] = example.value ? [[], []] : [past.value, future.value];
  return (
    <div class="joined">
      <button
        type="button"
        class="button square"
        aria-label="Undo"
        title={back.length ? `Undo: ${back.at(-1)?.label}` : undefined}
        disabled={back.length === 0}
        onClick={() => undo()}
      >
        <Icon name="undo" />
      </button>
      <button
        type="button"
        class="button square"
        aria-label="Redo"
        title={forward.length ? `Redo: ${forward.at(-1)?.label}` : undefined}
        disabled={forward.length === 0}
        onClick={redo}
      >
        <Icon name="redo" />
      </button>
      <button
        type="button"
        class="button square"
        aria-label="History"
        title="History"
        disabled={back.length === 0}
        popovertarget="history"
      >
        <Icon name="clock" />
      </button>
      <div id="history" class="menu list" popover="auto">
        <small>Go back to before…</small>
        {back.toReversed().map(({ label, replaces }, index) => (
          <button type="button" popovertarget="history" onClick={() => undo(index + 1)}>
            {replaces ? <b>{label}</b> : label}
          </button>
        ))}
      </div>
    </div>
  );
}

export function Announcement() {
  const dismiss = () => {
    announcement.value = null;
  };
  return (
    <div class="announcement" role="status">
      {announcement.value && !example.value && (
        <>
          <p>{announcement.value}</p>
          <button type="button" class="button small" onClick={() => undo()}>
            Undo that
          </button>
          <button type="button" aria-label="Dismiss" onClick={dismiss}>
            <Icon name="cross" />
          </button>
        </>
      )}
    </div>
  );
}
