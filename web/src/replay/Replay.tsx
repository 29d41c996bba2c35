import { useSignalEffect } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { OwnEditor } from "../app/OwnEditor";
import { ownProblems } from "../app/ownPolicy";
import { clients as known } from "../editor/schemas";
import { Notice } from "../ui/Notice";
import { RunStatus } from "../ui/RunStatus";
import { LimitCard } from "./LimitCard";
import { LogCard } from "./LogCard";
import { Overview } from "./Overview";
import { choose, chosen, replay, replayer, retry, suggest, suggester } from "./state";

const clients = known.map(({ name }) => name).filter((name) => name !== "none");

/** Anywhere on the page: a file dropped beside a target would otherwise replace the page. */
function acceptDrops() {
  const onDrag = (event: DragEvent) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.type === "drop") choose(event.dataTransfer.files);
  };
  const listening = new AbortController();
  for (const type of ["dragover", "drop"] as const) {
    addEventListener(type, onDrag, { capture: true, signal: listening.signal });
  }
  return () => listening.abort();
}

export function Replay() {
  useSignalEffect(replay);
  useEffect(acceptDrops, []);
  const state = replayer.state.value;
  const isAbandoned = state === "failed" || state === "cancelled";
  const report = isAbandoned ? undefined : replayer.result.value?.report;
  return (
    <div class="workspace">
      <div class="story">
        <h1>Replay a log</h1>
        <p>
          Your access log already knows what the limit should be. Play it through a policy to see
          who would have been refused, and when. The file is read here and goes nowhere.
        </p>
      </div>
      <div class="results" aria-busy={state === "running"}>
        <LogCard />
        <RunStatus runner={replayer} onRestart={replay} />
        <RunStatus runner={suggester} onRestart={suggest} />
        {ownProblems.value.length > 0 && (
          <Notice>The policy has errors.{report && " This report is from before the edit."}</Notice>
        )}
        {report && <Overview report={report} />}
        {report?.limits.map((limit) => (
          <LimitCard key={limit.name} limit={limit} />
        ))}
      </div>
      <OwnEditor note="The report follows as you type.">
        <div class="settings">
          <label class="field">
            Refused callers retry
            <select
              value={retry.value}
              onChange={({ currentTarget }) => {
                retry.value = currentTarget.value;
              }}
            >
              <option value="">never</option>
              {clients.map((name) => (
                <option value={name}>{name}</option>
              ))}
            </select>
          </label>
          <button
            type="button"
            class="button"
            disabled={chosen.value.files.length === 0}
            onClick={suggest}
          >
            Suggest a policy
          </button>
        </div>
      </OwnEditor>
    </div>
  );
}
