import type { Latency, Summary as Totals } from "../../pkg/weir_web";
import { milliseconds, number, percent, plural, servedShare } from "../ui/format";
import { Pair } from "./Pair";

function rows({ service, callers }: Totals): [string, string, string][] {
  const latency = (of: Latency | undefined, at: "p50" | "p99") => (of ? milliseconds(of[at]) : "–");
  const failed = service.failed + service.limited;
  return [
    ["Requests", number(service.received), number(callers.requests)],
    ["Succeeded", percent(service.succeeded, service.succeeded + failed), servedShare(callers)],
    ["Failed or gave up", number(failed), number(callers.gave_up)],
    ["Unfinished at the end", "–", number(callers.unfinished)],
    ["Median latency", latency(service.latency, "p50"), latency(callers.latency, "p50")],
    ["99th percentile", latency(service.latency, "p99"), latency(callers.latency, "p99")],
  ];
}

function between({ callers, limiter, service, ledger, jobs }: Totals): string {
  return [
    `Callers sent ${plural(callers.attempts, "attempt")}.`,
    `Weir admitted ${number(limiter.admitted)} and refused ${number(limiter.refused)}.`,
    limiter.held > 0 && `It queued ${number(limiter.held)}.`,
    jobs &&
      `It took ${number(jobs.deferred)} as jobs, which callers polled ${plural(jobs.polls, "time")}.`,
    service.wasted > 0 && `The service did ${plural(service.wasted, "job")} for nobody.`,
    ledger && `Proxies made ${plural(ledger.calls, "call")} to the ledger.`,
  ]
    .filter(Boolean)
    .join(" ");
}

export function Summary() {
  return (
    <section class="card" aria-label="Summary">
      <div class="card-head">
        <h2>Two views of one run</h2>
        <p>What the service's dashboard would show, beside what its callers lived through.</p>
      </div>
      <Pair>
        {({ summary }) => (
          <>
            <table>
              <thead>
                <tr>
                  <td />
                  <th scope="col">The service</th>
                  <th scope="col">Its callers</th>
                </tr>
              </thead>
              <tbody>
                {rows(summary).map(([label, service, callers]) => (
                  <tr>
                    <th scope="row">{label}</th>
                    <td>{service}</td>
                    <td>{callers}</td>
                  </tr>
                ))}
              </tbody>
            </table>
            <p class="quiet">{between(summary)}</p>
          </>
        )}
      </Pair>
    </section>
  );
}
