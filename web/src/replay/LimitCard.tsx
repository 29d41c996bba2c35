import type { ComponentChildren } from "preact";
import type { ReplayedCaller, ReplayedLimit } from "../../pkg/weir_web";
import { Bar } from "../ui/Bar";
import { Figures } from "../ui/Figures";
import { moment, number, percent, spread } from "../ui/format";
import { Notice } from "../ui/Notice";
import { Prose } from "../ui/Prose";

const CALLERS_SHOWN = 10;

interface TableProps {
  title: string;
  callers: ReplayedCaller[];
  bar: { heading: string; field: "refused" | "cost"; tone: string };
  last: { heading: string; cell(caller: ReplayedCaller): ComponentChildren };
}

function Callers({ title, callers, bar, last }: TableProps) {
  const max = Math.max(...callers.map((caller) => caller[bar.field]));
  return (
    <div class="pane">
      <table>
        <thead>
          <tr>
            <th scope="col">{title}</th>
            <th scope="col" class="wide">
              {bar.heading}
            </th>
            <th scope="col">Requests</th>
            <th scope="col">{last.heading}</th>
          </tr>
        </thead>
        <tbody>
          {callers.slice(0, CALLERS_SHOWN).map((caller) => (
            <tr>
              <th scope="row">{caller.caller}</th>
              <td>
                <Bar value={caller[bar.field]} max={max} tone={bar.tone} />
              </td>
              <td>{number(caller.requests)}</td>
              <td>{last.cell(caller)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function firstRefusal({ first_refused = "", last_refused = "" }: ReplayedCaller) {
  return (
    <span title={`${moment(first_refused)} to ${moment(last_refused)}`}>
      {first_refused.slice(11, 19)}
    </span>
  );
}

function Findings({ limit }: { limit: ReplayedLimit }) {
  const { peak, requests, refused, refused_callers, callers, held, shadow } = limit;
  const figures = [
    {
      label: shadow ? "Would refuse" : "Refused",
      value: number(refused),
      note: `${percent(refused, requests)} of ${number(requests)}${held ? `; ${number(held)} queued` : ""}`,
    },
    { label: "Callers refused", value: number(refused_callers), note: `of ${number(callers)}` },
    {
      label: "Peak use",
      value: peak ? number(peak.used) : "–",
      note: peak ? `of ${number(peak.limit)}, at ${moment(peak.at)}` : "",
    },
  ];
  return (
    <>
      <Figures figures={figures} />
      <div class="pair">
        {refused > 0 ? (
          <Callers
            title="Most refused"
            callers={limit.most_refused}
            bar={{ heading: "Refused", field: "refused", tone: "refused" }}
            last={{ heading: "First at", cell: firstRefusal }}
          />
        ) : (
          <p class="empty">This limit refuses nobody.</p>
        )}
        <Callers
          title="Heaviest"
          callers={limit.heaviest}
          bar={{ heading: "Cost", field: "cost", tone: "first" }}
          last={{ heading: "Each", cell: (it) => spread(it.cost_per_request, it.cost_deviation) }}
        />
      </div>
    </>
  );
}

export function LimitCard({ limit }: { limit: ReplayedLimit }) {
  const { name, terms, shadow, lacks, requests } = limit;
  return (
    <section class="card" aria-label={`Limit ${name}`}>
      <div class="card-head">
        <h2>{name}</h2>
        <p>
          {terms}
          {shadow && ", in shadow"}
        </p>
      </div>
      {lacks.map((lack) => (
        <Notice>
          Not replayed: <Prose text={lack} />.
        </Notice>
      ))}
      {requests > 0 && <Findings limit={limit} />}
      {requests === 0 && lacks.length === 0 && <p class="quiet aside">No request matched it.</p>}
    </section>
  );
}
