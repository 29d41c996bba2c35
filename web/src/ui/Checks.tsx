import type { Check } from "../../pkg/weir_web";
import { number } from "./format";
import { Verdict } from "./Verdict";

/** Each limit that matched a request, as it stood at the decision. */
export function Checks({ checks, names }: { checks: Check[]; names: string[] }) {
  if (checks.length === 0) return null;
  return (
    <table>
      <thead>
        <tr>
          <th scope="col">Limit</th>
          <th scope="col">Cost</th>
          <th scope="col">Left</th>
          <th scope="col">Said</th>
        </tr>
      </thead>
      <tbody>
        {checks.map(({ limit, cost, remaining, capacity, allowed }) => (
          <tr>
            <th scope="row">{names[limit]}</th>
            <td>{number(cost)}</td>
            <td>
              {number(remaining)} of {number(capacity)}
            </td>
            <td>
              <Verdict mood={allowed ? "good" : "bad"}>{allowed ? "Yes" : "No"}</Verdict>
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
