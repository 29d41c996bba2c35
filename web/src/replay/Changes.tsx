import type { ChangedCaller, Comparison } from "../../pkg/weir_web_logs";
import { Figures } from "../ui/Figures";
import { number, percent } from "../ui/format";
import { Notice } from "../ui/Notice";
import { Prose } from "../ui/Prose";
import { CallerTable, type Column } from "./CallerTable";
import { isReplayed } from "./Overview";

const column = (
  heading: string,
  field: "newly_refused" | "newly_admitted",
): Column<ChangedCaller> => ({
  heading,
  value: (it) => it[field],
  cell: (it) => number(it[field]),
});

const columns = [
  column("Newly refused", "newly_refused"),
  column("Newly admitted", "newly_admitted"),
];

/** What the workspace's other policy, which has this name, would do differently. */
export function Changes({ name, comparison }: { name: string; comparison: Comparison }) {
  const { admitted, refused, newly_refused, newly_admitted, callers, caveat, limits } = comparison;
  const figures = [
    { label: "Refused", value: number(refused), note: percent(refused, admitted + refused) },
    { label: "Newly refused", value: number(newly_refused), note: `only by ${name}` },
    { label: "Newly admitted", value: number(newly_admitted), note: `only by ${name}` },
  ];
  const lacks = new Set(limits.flatMap((limit) => limit.lacks));
  return (
    <section class="card" aria-label="Comparison">
      <div class="card-head">
        <h2>With policy {name} instead</h2>
      </div>
      {caveat && (
        <Notice>
          <Prose text={`${caveat}: ${[...lacks].join("; ")}.`} />
        </Notice>
      )}
      {isReplayed(limits) && (
        <>
          <Figures figures={figures} />
          {callers.length > 0 ? (
            <CallerTable title="Callers whose outcome changes" rows={callers} columns={columns} />
          ) : (
            <p class="quiet aside">No caller's outcome changes.</p>
          )}
        </>
      )}
    </section>
  );
}
