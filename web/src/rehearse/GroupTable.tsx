import type { GroupSummary } from "../../pkg/weir_web";
import { Bar } from "../ui/Bar";
import { servedShare, spread } from "../ui/format";
import { outcomes } from "./state";

export function GroupTable({ groups }: { groups: GroupSummary[] }) {
  const all = outcomes.value.flatMap(({ summary }) => summary.groups);
  const most = (field: "admitted" | "cost") => Math.max(...all.map((group) => group[field]));
  const [mostAdmitted, mostCost] = [most("admitted"), most("cost")];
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
        {groups.map(({ name, admitted, cost, cost_per_request: each, callers }) => (
          <tr>
            <th scope="row">{name}</th>
            <td>
              <Bar value={admitted} max={mostAdmitted} tone="first" />
            </td>
            <td>
              <Bar value={cost} max={mostCost} tone="retry" />
            </td>
            <td>{each ? spread(each.mean, each.deviation) : "–"}</td>
            <td>{servedShare(callers)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
