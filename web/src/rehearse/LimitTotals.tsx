import { number, percent } from "../ui/format";
import { Pair } from "./Pair";

export function LimitTotals() {
  return (
    <section class="card" aria-label="Limits">
      <div class="card-head">
        <h2>Each limit</h2>
        <p>The attempts that it admitted and refused. A shadow only counts what it would refuse.</p>
      </div>
      <Pair>
        {({ summary: { limits } }) =>
          limits.length === 0 ? (
            <p class="quiet">This policy has no limits.</p>
          ) : (
            <table>
              <thead>
                <tr>
                  <th scope="col">Limit</th>
                  <th scope="col">Admitted</th>
                  <th scope="col">Refused</th>
                  <th scope="col">Share</th>
                </tr>
              </thead>
              <tbody>
                {limits.map(({ name, kind, shadow, admitted, refused }) => (
                  <tr>
                    <th scope="row">
                      {name}{" "}
                      <small>
                        {kind.replaceAll("_", " ")}
                        {shadow && ", in shadow"}
                      </small>
                    </th>
                    <td>{number(admitted)}</td>
                    <td>
                      {shadow && <small>would refuse </small>}
                      {number(refused)}
                    </td>
                    <td>{percent(refused, admitted + refused)}</td>
                  </tr>
                ))}
              </tbody>
            </table>
          )
        }
      </Pair>
    </section>
  );
}
