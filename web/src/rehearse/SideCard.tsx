import type { Focus, Summary } from "../../pkg/weir_web";
import { type Figure, Figures } from "../ui/Figures";
import { compact, milliseconds, number, percent } from "../ui/format";
import { Notice } from "../ui/Notice";
import { RunStatus } from "../ui/RunStatus";
import { FlowCanvas } from "./FlowCanvas";
import { SideTag } from "./SideTag";
import { OWN_VARIANT, preset, type Side, scenarioCheck } from "./state";

const roles = { trap: "The trap", cure: "The cure", other: "Another way" };

function headline({ callers, service }: Summary | Record<string, undefined>, focus: Focus) {
  const show = (value: number | undefined, format: (value: number) => string) =>
    value === undefined ? "–" : format(value);
  const latency = {
    label: "Callers wait",
    value: show(callers?.latency?.p99, milliseconds),
    note: "99th percentile",
  };
  const third: Partial<Record<Focus, Figure>> = {
    cost: { label: "Work accepted", value: show(service?.cost, compact), note: "units of cost" },
    in_flight: {
      label: "In flight",
      value: show(service?.peak_in_flight, number),
      note: "at the peak",
    },
  };
  return [
    {
      label: "Amplification",
      value: show(callers?.amplification, (ratio) => `${number(ratio)}×`),
      note: "offered ÷ demand",
    },
    {
      label: "Served",
      value: callers ? percent(callers.served, callers.requests) : "–",
      note: `${show(callers?.served, compact)} of ${show(callers?.requests, compact)}`,
    },
    third[focus] ?? latency,
  ];
}

export function SideCard({ side }: { side: Side }) {
  const { runner, choice, variant } = side;
  const result = runner.result.value;
  const { state } = runner.status.value;
  const isEdited = variant.value && variant.value.policy !== choice.value.policy;
  const broken =
    (side.problems.value.length > 0 && `Policy ${side.name}`) ||
    (scenarioCheck.value.problems.length > 0 && "The scenario");
  const warnings = result ? [result.overrun ?? [], result.outcome.warnings].flat() : [];
  return (
    <section class="side" aria-label={`Side ${side.name}`} aria-busy={state === "running"}>
      <div class="side-head">
        <SideTag side={side} />
        <select
          class="title"
          aria-label={`Policy of side ${side.name}`}
          value={variant.value?.slug ?? OWN_VARIANT}
          onChange={({ currentTarget }) => side.choose(currentTarget.value)}
        >
          {preset.value.variants.map(({ slug, label }) => (
            <option value={slug}>{label}</option>
          ))}
          <option value={OWN_VARIANT}>Your policy</option>
        </select>
        {variant.value && (
          <span class={`role role-${isEdited ? "other" : variant.value.role}`}>
            {isEdited ? "Edited" : roles[variant.value.role]}
          </span>
        )}
      </div>
      {broken && (
        <Notice>
          {broken} has errors.{result && " These results are from before the edit."}
        </Notice>
      )}
      <RunStatus
        status={runner.status.value}
        onCancel={() => runner.stop("cancelled")}
        onRestart={side.run}
      />
      <Figures figures={headline(result?.outcome.summary ?? {}, preset.value.focus)} />
      <FlowCanvas side={side} />
      {state === "done" && warnings.map((warning) => <Notice>{warning}</Notice>)}
    </section>
  );
}
