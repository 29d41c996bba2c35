import type { Budget } from "../../pkg/weir_web";
import { reducedMotion } from "../app/theme";
import { fingerprint, number } from "../ui/format";
import { Stamp } from "../ui/Stamp";
import { activePolicy } from "../workspace/policies";
import { draft } from "./form";
import {
  budgets,
  CHARTED,
  exchanges,
  HISTORY_SECONDS,
  inForce,
  limitTotals,
  readings,
} from "./state";

const share = ({ remaining, capacity }: Budget) => (capacity > 0 ? remaining / capacity : 0);

/** From 0 at the left edge to 100 at `now`. */
const across = (at: number, now: number) => 100 + (100 * (at - now)) / HISTORY_SECONDS;

function History({ name }: { name: string }) {
  const past = readings.value;
  const now = past.at(-1)?.at ?? 0;
  const points = past.map(({ at, budgets }) => {
    const budget = budgets.find((candidate) => candidate.name === name);
    return `${across(at, now).toFixed(2)} ${budget ? (100 - 96 * share(budget)).toFixed(1) : 100}`;
  });
  const line = `M${points.join("L")}`;
  return (
    <svg class="history" viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
      <path class="area" d={`${line}V100H${across(past[0]?.at ?? now, now)}z`} />
      <path d={line} />
    </svg>
  );
}

/** Admitted requests stand above the line, and refused ones hang below it. */
function Strip() {
  const now = readings.value.at(-1)?.at ?? 0;
  const ticks = (isRefused: boolean, stroke: string) =>
    exchanges.value
      .filter(({ phase }) => phase !== "held" && (phase === "refused") === isRefused)
      .map(({ sent_at }) => `M${across(sent_at, now).toFixed(2)} 50${stroke}`)
      .join("");
  return (
    <svg class="history" viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
      <path class="axis" d="M0 50h100" />
      <path class="admitted" d={ticks(false, "v-34")} />
      <path class="refused" d={ticks(true, "v34")} />
    </svg>
  );
}

function Totals({ budget: { name, shadow } }: { budget: Budget }) {
  const counts = limitTotals.value[name];
  if (!counts) return null;
  const refused = `${number(counts.refused)} ${shadow ? "would be refused" : "refused"}`;
  return <span class="totals">{`${number(counts.admitted)} admitted, ${refused}`}</span>;
}

export function Budgets() {
  const isStale = inForce.value !== activePolicy.value;
  const moves = !reducedMotion.value;
  return (
    <section class={isStale ? "card stale" : "card"} aria-label="Budgets">
      <div class="card-head">
        <h2>Budgets</h2>
        <p>
          What this request would draw on{moves && `, over the last ${HISTORY_SECONDS} seconds`}.
        </p>
        {inForce.value !== null && (
          <Stamp isStale={isStale}>{`policy ${fingerprint(inForce.value)}`}</Stamp>
        )}
      </div>
      <ul class="budgets">
        {budgets.value.map((budget, index) => (
          <li key={budget.name}>
            <div class="budget">
              <b>{budget.name}</b>
              <span>
                <span>{number(Math.floor(budget.remaining))}</span>{" "}
                <span>of {number(budget.capacity)} left</span>
              </span>
              <meter aria-label={budget.name} value={share(budget)} />
              <small>
                {budget.kind.replaceAll("_", " ")}
                {budget.shadow && ", in shadow"}
                <Totals budget={budget} />
              </small>
            </div>
            {moves && index < CHARTED && <History name={budget.name} />}
          </li>
        ))}
        {budgets.value.length === 0 && inForce.value !== null && !draft.value.error && (
          <li class="quiet">No limit applies to this request.</li>
        )}
        {moves && (
          <li>
            <small>
              Admitted, above
              <br />
              Refused, below
            </small>
            <Strip />
          </li>
        )}
      </ul>
    </section>
  );
}
