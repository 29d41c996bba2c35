import type { Attempt, Ending, Journey, LimitSummary } from "../../pkg/weir_web";
import { Checks } from "../ui/Checks";
import { duration, plural } from "../ui/format";
import { ReplyText } from "../ui/ReplyText";
import { Verdict } from "../ui/Verdict";

const endings: Record<Ending, string> = {
  served: "Served",
  refused: "Refused",
  limited: "Limited by the service",
  failed: "Failed",
  timed_out: "Timed out",
  throttled: "Not sent",
};

function fate({ attempts, omitted, served_at, gave_up_at }: Journey): string {
  const tries = plural(attempts.length + omitted, "attempt");
  const after = (time: number) => duration(time - (attempts[0]?.sent_at ?? 0));
  if (served_at !== undefined) return `Served after ${after(served_at)} and ${tries}.`;
  if (gave_up_at !== undefined) return `Gave up after ${after(gave_up_at)} and ${tries}.`;
  return `Still trying when the run ended, after ${tries}.`;
}

function detail({ held, sent_at, decided_at, ended_at, decided_by }: Attempt, names: string[]) {
  const left = decided_at ?? ended_at;
  return [
    decided_by !== undefined && `by ${names[decided_by]}`,
    held && left !== undefined && `after ${duration(left - sent_at)} in the queue`,
  ]
    .filter(Boolean)
    .join(" ");
}

interface Props {
  journey: Journey;
  limits: LimitSummary[];
  /** The attempt to open, from 0. */
  opened: number;
}

export function JourneyStory({ journey, limits, opened }: Props) {
  const names = limits.map(({ name }) => name);
  return (
    <div class="journey">
      <p>{fate(journey)}</p>
      {journey.attempts.map((attempt, index) => (
        <details open={index === opened}>
          <summary>
            <span class="when">
              Attempt {index + 1}, {attempt.sent_at.toFixed(3)} s
            </span>
            <Verdict
              mood={attempt.ending ? (attempt.ending === "served" ? "good" : "bad") : "waiting"}
            >
              {attempt.ending ? endings[attempt.ending] : "Unfinished"}
            </Verdict>
            <span class="quiet">{detail(attempt, names)}</span>
          </summary>
          <p>{attempt.why}</p>
          <Checks checks={attempt.checks} names={names} />
          {attempt.reply && <ReplyText reply={attempt.reply} />}
        </details>
      ))}
      {journey.omitted > 0 && <p class="quiet">And {plural(journey.omitted, "more attempt")}.</p>}
    </div>
  );
}
