import { useState } from "preact/hooks";
import { Icon } from "../ui/Icon";
import { Notice } from "../ui/Notice";
import { Slider } from "../ui/Slider";
import { choose, edit } from "../workspace/store";
import { draft, type Field, request, tried } from "./form";
import { inForce, reset, send, streaming, streamRate, toggleStream } from "./state";

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const BURST = 10;

function bind(field: Field) {
  return {
    value: request.value[field],
    spellcheck: false,
    autocapitalize: "off" as const,
    onInput({ currentTarget }: { currentTarget: { value: string } }) {
      edit("Edit the request", { request: { ...request.value, [field]: currentTarget.value } });
    },
  };
}

function Line({ label, field }: { label: string; field: Field }) {
  return (
    <label class="field">
      {label}
      <input {...bind(field)} />
    </label>
  );
}

function Lines({ label, field, example }: { label: string; field: Field; example: string }) {
  return (
    <label class="field">
      {label}
      <textarea rows={2} placeholder={example} {...bind(field)} />
    </label>
  );
}

/** Brings an earlier request back into the form. */
function Tried() {
  const current = JSON.stringify(request.value);
  if (tried.value.length === 0) return null;
  return (
    <ul class="tried" aria-label="Tried before">
      {tried.value.map((earlier) => (
        <li>
          <button
            type="button"
            class="button small"
            aria-pressed={JSON.stringify(earlier) === current}
            title={[earlier.ip, earlier.headers, earlier.claims].join("\n").trim()}
            onClick={() => edit("Bring a request back", { request: earlier })}
          >
            <span>
              {earlier.method} {earlier.path}
            </span>
          </button>
        </li>
      ))}
    </ul>
  );
}

export function Composer() {
  const { error } = draft.value;
  const { headers, claims, attributes, request_body, reply_headers, body } = request.value;
  const hasMore = Boolean(headers + claims + attributes + request_body + reply_headers + body);
  const [startsOpen, setStartsOpen] = useState(hasMore);
  if (hasMore && !startsOpen) setStartsOpen(true);
  const disabled = error !== undefined || inForce.value === null;
  return (
    <form
      class="card composer"
      aria-label="Request"
      onSubmit={(event) => {
        event.preventDefault();
        send(1);
      }}
    >
      <div class="request-line">
        <label class="field">
          Method
          <select {...bind("method")}>
            {METHODS.map((method) => (
              <option>{method}</option>
            ))}
          </select>
        </label>
        <Line label="Path" field="path" />
        <Line label="Caller's address" field="ip" />
        <Line label="Service answers" field="status" />
        <Line label="After (ms)" field="milliseconds" />
      </div>
      <details open={startsOpen}>
        <summary>Headers, claims and bodies</summary>
        <div class="more-fields">
          <Lines label="Request headers" field="headers" example="x-api-key: abc" />
          <Lines label="Request body" field="request_body" example='{"model":"small"}' />
          <Lines label="Verified JWT claims" field="claims" example="org: acme" />
          <Lines
            label="Envoy attributes"
            field="attributes"
            example='metadata.filter_metadata["a.b"].c: 1'
          />
          <Line label="Host" field="host" />
          <Line label="Route name" field="route" />
          <Line label="mTLS peer" field="peer" />
          <Lines label="Reply headers" field="reply_headers" example="x-shards: 64" />
          <Lines label="Reply body" field="body" example='{"usage":{"total_tokens":900}}' />
        </div>
      </details>
      {error && <Notice>{error}</Notice>}
      <div class="send-line">
        <button type="submit" class="button primary" disabled={disabled}>
          Send one
        </button>
        <button type="button" class="button" disabled={disabled} onClick={() => send(BURST)}>
          Send {BURST} at once
        </button>
        <button
          type="button"
          class="button"
          disabled={disabled && !streaming.value}
          onClick={toggleStream}
        >
          <Icon name={streaming.value ? "pause" : "play"} />
          {streaming.value ? "Stop" : "Start"} the stream
        </button>
        <Slider
          label="Stream"
          unit="/s"
          min={0.5}
          max={50}
          step={0.5}
          value={streamRate.value}
          onInput={(rate) => choose({ streamRate: rate })}
        />
        <div class="actions">
          <button type="button" class="button" onClick={reset}>
            <Icon name="reset" /> Reset
          </button>
        </div>
      </div>
      <Tried />
    </form>
  );
}
