import { effect } from "@preact/signals";
import { useLayoutEffect, useState } from "preact/hooks";
import type { SweepFigures } from "../../pkg/weir_web";
import { Curve } from "../charts/Curve";
import { compact, exact, fingerprint, milliseconds, number, percent } from "../ui/format";
import { Notice } from "../ui/Notice";
import { Prose } from "../ui/Prose";
import { Stamp } from "../ui/Stamp";
import { sides } from "./state";
import * as sweep from "./sweep";
import { UnitField } from "./UnitField";

interface Measure {
  label: string;
  tone: string;
  of(figures: SweepFigures): number | undefined;
  format(value: number): string;
  tick?(value: number): string;
}

const measures: Measure[] = [
  {
    label: "Goodput",
    tone: "served",
    of: (it) => it.goodput,
    format: (it) => `${number(it)}/s`,
    tick: compact,
  },
  { label: "99th percentile", tone: "held", of: (it) => it.p99, format: milliseconds },
  { label: "Refused", tone: "refused", of: (it) => it.refused, format: (it) => percent(it, 1) },
];

function End({ label, end }: { label: string; end: "from" | "to" }) {
  const [range, target] = [sweep.range.value, sweep.target.value];
  return (
    <UnitField
      label={label}
      unit={target?.unit ?? ""}
      value={range[end]}
      onInput={({ currentTarget }) =>
        sweep.chooseSweep({ path: target?.path ?? "", ...range, [end]: currentTarget.value })
      }
    />
  );
}

function Choices() {
  const { policy, scenario } = sweep.candidates.value;
  const side = sweep.side.value;
  return (
    <form
      class="sweep-form"
      onSubmit={(event) => {
        event.preventDefault();
        sweep.startSweep();
      }}
    >
      <label class="field">
        Side
        <select
          value={side.id}
          onChange={({ currentTarget }) => sweep.chooseSweep({ side: currentTarget.value })}
        >
          {sides.map(({ id, name }) => (
            <option value={id}>{name}</option>
          ))}
        </select>
      </label>
      <label class="field">
        Number to sweep
        <select
          value={sweep.target.value?.path}
          onChange={({ currentTarget }) =>
            sweep.chooseSweep({ path: currentTarget.value, from: "", to: "" })
          }
        >
          {Object.entries({ [`Policy ${side.name}`]: policy, Scenario: scenario }).map(
            ([label, numbers]) => (
              <optgroup label={label}>
                {numbers.map(({ path }) => (
                  <option value={path}>{path}</option>
                ))}
              </optgroup>
            ),
          )}
        </select>
      </label>
      <End label="From" end="from" />
      <End label="To" end="to" />
      <button type="submit" class="button primary" disabled={!side.isRunnable.value}>
        Sweep
      </button>
    </form>
  );
}

function Findings({ swept }: { swept: NonNullable<typeof sweep.swept.value> }) {
  const { points, knee, unit, made_from } = swept;
  const [pointed, setPointed] = useState<number | null>(null);
  const written = (value: number) => exact(value) + unit;
  const now = sweep.target.value?.value;
  const atKnee = knee && points[knee.point];
  const shown = pointed ?? knee?.point ?? points.length - 1;
  const stopped = points.filter(({ figures }) => !figures).length;
  return (
    <>
      <p class="finding">
        <span>
          {atKnee ? (
            <>
              The knee is at <b>{written(atKnee.value)}</b>. Beyond it, {knee.beyond}.
            </>
          ) : (
            "There is no knee in this range."
          )}
          {stopped > 0 && ` ${stopped} of the runs stopped early, with too many attempts alive.`}
        </span>
        {atKnee && atKnee.value !== now && (
          <button type="button" class="button small" onClick={() => sweep.adoptValue(atKnee.value)}>
            Use {written(atKnee.value)}
          </button>
        )}
      </p>
      <div class="curves">
        {measures.map(({ of, ...measure }) => (
          <Curve
            {...measure}
            points={points.map(({ value, figures }) => [value, figures && of(figures)])}
            formatX={written}
            knee={knee?.point}
            now={now}
            shown={shown}
            onPoint={setPointed}
          />
        ))}
      </div>
      <details class="sweep-table">
        <summary>All {points.length} runs</summary>
        <table>
          <thead>
            <tr>
              <th scope="col">Value</th>
              {measures.map(({ label }) => (
                <th scope="col">{label}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {points.map(({ value, figures }) => (
              <tr>
                <th scope="row">{written(value)}</th>
                {measures.map(({ of, format }) => {
                  const figure = figures && of(figures);
                  return <td>{figure === undefined ? "–" : format(figure)}</td>;
                })}
              </tr>
            ))}
          </tbody>
        </table>
      </details>
      <Stamp>
        {`policy ${fingerprint(made_from.policy)}, scenario ${fingerprint(made_from.scenario)}`}
      </Stamp>
    </>
  );
}

function Progress() {
  const progress = sweep.sweepProgress.value;
  if (progress === undefined) return null;
  return (
    <div class="progress">
      <progress value={progress} aria-label="Progress of the sweep" />
      <button type="button" class="button small" onClick={sweep.stopSweep}>
        Cancel
      </button>
    </div>
  );
}

export function SweepCard() {
  useLayoutEffect(() => effect(sweep.dropOutdatedSweep), []);
  const [swept, error] = [sweep.swept.value, sweep.sweepError.value];
  return (
    <section class="card sweep" aria-label="Find the limit">
      <div class="card-head">
        <h2>Find the limit</h2>
        <p>Run one side over a range of any number, and see where more stops helping.</p>
      </div>
      <Choices />
      <Progress />
      {error && (
        <Notice>
          Cannot sweep: <Prose text={error} />.
        </Notice>
      )}
      {swept && <Findings swept={swept} />}
    </section>
  );
}
