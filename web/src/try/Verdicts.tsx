import { useState } from "preact/hooks";
import type { Exchange } from "../../pkg/weir_web";
import { Checks } from "../ui/Checks";
import { duration, fingerprint, number } from "../ui/format";
import { ReplyText } from "../ui/ReplyText";
import { Stamp } from "../ui/Stamp";
import { Verdict } from "../ui/Verdict";
import { activePolicy } from "../workspace/policies";
import { exchanges, type Judged, totals } from "./state";

const LISTED = 50;

function Outcome({ exchange: { phase } }: { exchange: Exchange }) {
  if (phase === "held") return <Verdict mood="waiting">Queued</Verdict>;
  if (phase === "refused") return <Verdict mood="bad">Refused</Verdict>;
  return <Verdict mood="good">Admitted</Verdict>;
}

function Detail({ exchange }: { exchange: Judged }) {
  const { id, why, waited, checks, limits, reply, phase, policy } = exchange;
  return (
    <>
      <p>
        <b>Request {id}.</b> {why}
        {waited > 0 && ` It had waited ${duration(waited)}.`}
      </p>
      <Checks checks={checks} names={limits} />
      {reply && <ReplyText reply={reply} />}
      {phase === "in_flight" && <p class="quiet">The service is working on it.</p>}
      <Stamp isStale={policy !== activePolicy.value}>{`policy ${fingerprint(policy)}`}</Stamp>
    </>
  );
}

export function Verdicts() {
  const [pinned, setPinned] = useState<Exchange | null>(null);
  const all = exchanges.value;
  const isPinned = ({ id, sent_at }: Exchange) => id === pinned?.id && sent_at === pinned.sent_at;
  const shown = all.find(isPinned) ?? all.find(({ reply }) => reply) ?? all[0];
  return (
    <section class="card" aria-label="Verdicts">
      <div class="card-head">
        <h2>Verdicts</h2>
        <p>
          {number(totals.value.admitted)} admitted, {number(totals.value.refused)} refused
        </p>
      </div>
      {shown ? (
        <div class="pair verdicts">
          <ol>
            {all.slice(0, LISTED).map((exchange) => (
              <li key={exchange.id}>
                <button
                  type="button"
                  class={exchange === shown ? "shown" : undefined}
                  data-stale={exchange.policy !== activePolicy.value}
                  aria-pressed={isPinned(exchange)}
                  onClick={() => setPinned(isPinned(exchange) ? null : exchange)}
                >
                  <span class="when">{exchange.id}</span>
                  <Outcome exchange={exchange} />
                  <span class="request">{exchange.request}</span>
                  <span class="when">{exchange.reply?.status ?? "…"}</span>
                </button>
              </li>
            ))}
          </ol>
          <div class="pane">
            <Detail exchange={shown} />
          </div>
        </div>
      ) : (
        <p class="empty">Send a request to see its verdict and the exact reply.</p>
      )}
    </section>
  );
}
