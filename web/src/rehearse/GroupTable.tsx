import type { CostSpread, GroupSummary } from "../../pkg/weir_web";
import { Bar } from "../ui/Bar";
import { number, percent } from "../ui/format";
import { outcomes } from "./state";

function each(spread: CostSpread | undefined): string {
  if (!spread) return "–";
  return number(spread.mean) + (spread.deviation > 0 ? ` ± ${number(spread.deviation)}` : "");
}

export function GroupTable({ groups }: { groups: GroupSummary[] }) {
  const all = outcomes.value.flatMap(({ summary }) => summary.groups);
  const most = (field: "admitted" | "cost") => Math.max(...all.map((group) => group[field]));
  return (
    <table>
      <thead>
        <tr>
          <th scope="col">Group</th>
          <th scope="col" class="wide">
            Requests
          </th>
          <th scope="col" class="wide">
            Cost
          </th>
          <th scope="col">Each</th>
          <th scope="col">Served</th>
        </tr>
      </thead>
      <tbody>
        {groups.map(({ name, admitted, cost, cost_per_request, callers }) => (
          <tr>
            <th scope="row">{name}</th>
            <td>
              <Bar value={admitted} max={most("admitted")} tone="first" />
            </td>
            <td>
              <Bar value={cost} max={most("cost")} tone="retry" />
            </td>
            <td>{each(cost_per_request)}</td>
            <td>{percent(callers.served, callers.requests)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
