import type { Check, LimitVerdict } from "../../pkg/weir_web";
import { number } from "./format";
import { type Mood, Verdict } from "./Verdict";

const answers: Record<LimitVerdict, [Mood, string]> = {
  fits: ["good", "Yes"],
  waits: ["waiting", "Wait"],
  refuses: ["bad", "No"],
  would_refuse: ["shadow", "Would refuse"],
};

function price({ cost, charged }: Check): string {
  if (charged === undefined || charged === cost) return number(cost);
  return `Reserved ${number(cost)}, charged ${number(charged)}`;
}

/** Each limit that matched a request, as it stood at the decision. */
export function Checks({ checks, names }: { checks: Check[]; names: string[] }) {
  if (checks.length === 0) return null;
  return (
    <table class="checks">
      <thead>
        <tr>
          <th scope="col">Limit</th>
          <th scope="col">Cost</th>
          <th scope="col">Left when judged</th>
          <th scope="col">Said</th>
        </tr>
      </thead>
      <tbody>
        {checks.map((check) => {
          const [mood, answer] = answers[check.verdict];
          return (
            <tr>
              <th scope="row">{names[check.limit]}</th>
              <td>{price(check)}</td>
              <td>
                {number(check.remaining)} of {number(check.capacity)}
                {check.in_fleet && <small>in the fleet, as last heard</small>}
              </td>
              <td>
                <Verdict mood={mood}>{answer}</Verdict>
                {check.verdict === "would_refuse" && <small>in shadow</small>}
              </td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}
