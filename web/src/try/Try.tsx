import { useSignalEffect } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { OwnEditor } from "../app/OwnEditor";
import { ownProblems } from "../app/ownPolicy";
import { Notice } from "../ui/Notice";
import { Budgets } from "./Budgets";
import { Composer } from "./Composer";
import { followPolicy, hasLimiter, keepTime } from "./state";
import { Verdicts } from "./Verdicts";

export function Try() {
  useSignalEffect(followPolicy);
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
        {ownProblems.value.length > 0 && (
          <Notice>
            The policy has errors.{hasLimiter.value && " The last good one is still in force."}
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
