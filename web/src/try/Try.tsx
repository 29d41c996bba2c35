import { effect } from "@preact/signals";
import { useEffect, useLayoutEffect } from "preact/hooks";
import { OwnEditor } from "../app/OwnEditor";
import { Notice } from "../ui/Notice";
import { activeProblems } from "../workspace/policies";
import { Budgets } from "./Budgets";
import { Composer } from "./Composer";
import { followPolicy, inForce, keepTime } from "./state";
import { Verdicts } from "./Verdicts";

export function Try() {
  useLayoutEffect(() => effect(followPolicy), []);
  useEffect(keepTime, []);
  return (
    <div class="workspace">
      <div class="story">
        <h1>Try requests</h1>
        <p>
          Be the caller. Send one request, a burst or a steady stream, and read the reply that Envoy
          would give while the budgets drain and fill again.
        </p>
      </div>
      <div class="results">
        {activeProblems.value.length > 0 && (
          <Notice>
            The policy has errors.
            {inForce.value !== null && " The last good one is still in force."}
          </Notice>
        )}
        <Composer />
        <Budgets />
        <Verdicts />
      </div>
      <OwnEditor note="An edit applies at once and keeps what was used." />
    </div>
  );
}
