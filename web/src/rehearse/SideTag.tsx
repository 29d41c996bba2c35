import type { ComponentChildren } from "preact";
import type { Outcome } from "../../pkg/weir_web";
import { type Side, sides } from "./state";

export function SideTag({ side }: { side: Side }) {
  return <span class={`tag tag-${side.name.toLowerCase()}`}>{side.name}</span>;
}

/** The same view of each side's outcome, one beside the other. */
export function Pair({ children }: { children(outcome: Outcome, side: Side): ComponentChildren }) {
  return (
    <div class="pair">
      {sides.map((side) => (
        <div class="pane">
          <h3>
            <SideTag side={side} /> {side.label.value}
          </h3>
          {side.outcome.value && children(side.outcome.value, side)}
        </div>
      ))}
    </div>
  );
}
