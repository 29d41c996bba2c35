import { useSignalEffect } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { OwnEditor } from "../app/OwnEditor";
import { clients as known } from "../engine/clients";
import { acceptDrops } from "../ui/files";
import { fingerprint } from "../ui/format";
import { Notice } from "../ui/Notice";
import { RunStatus } from "../ui/RunStatus";
import { Stamp } from "../ui/Stamp";
import { activeProblems, activeSide } from "../workspace/policies";
import { choose } from "../workspace/store";
import { Changes } from "./Changes";
import { LimitCard } from "./LimitCard";
import { LogCard } from "./LogCard";
import { isOneDay, Overview } from "./Overview";
import {
  chooseLog,
  compares,
  hasProblems,
  replay,
  replayer,
  retry,
  source,
  suggest,
  suggester,
} from "./state";

const clients = known.map(({ name }) => name).filter((name) => name !== "none");

function Findings({ other }: { other: string }) {
  const [result, job] = [replayer.result.value, replayer.stamp.value];
  if (!result || !job) return null;
  const { report } = result;
  const texts = job.against === undefined ? [job.policy] : [job.policy, job.against];
  const stamp = (
    <Stamp
      isStale={replayer.state.value !== "done"}
    >{`policy ${texts.map(fingerprint).join(" and ")}`}</Stamp>
  );
  return (
    <>
      <Overview report={report} stamp={stamp} />
      {report.comparison && <Changes name={other} comparison={report.comparison} />}
      {report.limits.map((limit) => (
        <LimitCard key={limit.name} limit={limit} isOneDay={isOneDay(report)} />
      ))}
    </>
  );
}

function stopWork() {
  replayer.stop("idle");
  suggester.stop("idle");
}

export function Replay() {
  useSignalEffect(replay);
  useEffect(() => acceptDrops(chooseLog), []);
  useEffect(() => stopWork, []);
  const state = replayer.state.value;
  const other = activeSide.value === "a" ? "B" : "A";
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
        {hasProblems.value && (
          <Notice>
            {activeProblems.value.length > 0 ? "The policy" : `Policy ${other}`} has errors.
          </Notice>
        )}
        <Findings other={other} />
      </div>
      <OwnEditor note="The report follows as you type.">
        <div class="settings">
          <label class="field">
            Refused callers retry
            <select
              value={retry.value}
              onChange={({ currentTarget }) => choose({ replayRetry: currentTarget.value })}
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
            disabled={source.value.files.length === 0}
            onClick={suggest}
          >
            Suggest a policy
          </button>
          <label class="inline-field">
            <input
              type="checkbox"
              checked={compares.value}
              onChange={({ currentTarget }) => choose({ replayCompares: currentTarget.checked })}
            />
            Compare with policy {other}
          </label>
        </div>
      </OwnEditor>
    </div>
  );
}
