import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Outcome } from "../../pkg/weir_web";
import { Tag } from "../ui/Tag";
import { type Side, sides } from "./state";

type View = (outcome: Outcome, side: Side) => ComponentChildren;

/** Without a result it keeps its height, so that a half-typed edit does not move the page. */
function Pane({ side, view }: { side: Side; view: View }) {
  const pane = useRef<HTMLDivElement>(null);
  const height = useRef(0);
  const outcome = side.outcome.value;
  useLayoutEffect(() => {
    if (outcome) height.current = pane.current?.offsetHeight ?? 0;
  }, [outcome]);
  return (
    <div
      ref={pane}
      class={side.isStale.value ? "pane stale" : "pane"}
      style={{ minHeight: outcome ? undefined : height.current }}
    >
      <h3>
        <Tag side={side.id} /> {side.title.value.label}
      </h3>
      {outcome ? view(outcome, side) : <p class="quiet">No result.</p>}
    </div>
  );
}

/** The same view of each side's outcome, one beside the other. */
export function Pair({ children }: { children: View }) {
  return (
    <div class="pair">
      {sides.map((side) => (
        <Pane side={side} view={children} />
      ))}
    </div>
  );
}
