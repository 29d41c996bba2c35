import type { Format } from "../../pkg/weir_web";
import { number } from "../ui/format";
import { Icon } from "../ui/Icon";
import { choose, chosen, mapping, remap, replayer } from "./state";

const formats: Record<Format, string> = {
  envoy: "Envoy or Istio text",
  combined: "Apache or nginx",
  json: "JSON lines",
  csv: "CSV",
  haproxy: "HAProxy",
  alb: "AWS ALB",
  w3c: "W3C",
};

/** Labelled as the flags of `weir replay` are, since the report's advice names those. */
const single = [
  { field: "time", example: "start_time" },
  { field: "time_format", example: "%d/%m/%Y %H:%M:%S" },
  { field: "zone", example: "+02:00" },
  { field: "status", example: "response_code" },
  { field: "duration", example: "took:ms" },
] as const;

const lists = [
  { field: "keys", flag: "--key", example: "ip=client, tenant=org" },
  { field: "costs", flag: "--cost", example: "tokens=input+output" },
] as const;

function MappingFields() {
  const current = mapping.value;
  const input = (flag: string, example: string, text: string, onText: (text: string) => void) => (
    <label class="field">
      {flag}
      <input
        spellcheck={false}
        placeholder={example}
        defaultValue={text}
        onChange={({ currentTarget }) => onText(currentTarget.value.trim())}
      />
    </label>
  );
  const fields = replayer.result.value?.fields;
  return (
    <details>
      <summary>Say which field is which</summary>
      <div class="more-fields">
        {lists.map(({ field, flag, example }) =>
          input(flag, example, current[field]?.join(", ") ?? "", (text) =>
            remap({ [field]: text.split(/\s*,\s*/).filter(Boolean) }),
          ),
        )}
        {single.map(({ field, example }) =>
          input(`--${field.replace("_", "-")}`, example, current[field] ?? "", (text) =>
            remap({ [field]: text || undefined }),
          ),
        )}
        <label class="field">
          --format
          <select
            value={current.format ?? ""}
            onChange={({ currentTarget }) => remap({ format: currentTarget.value || undefined })}
          >
            <option value="">Recognise it</option>
            {Object.entries(formats).map(([format, label]) => (
              <option value={format}>{label}</option>
            ))}
          </select>
        </label>
      </div>
      {fields && <p class="quiet aside">The log's fields: {fields.join(", ")}.</p>}
    </details>
  );
}

export function LogCard() {
  const { files } = chosen.value;
  const bytes = files.reduce((sum, file) => sum + file.size, 0);
  const size = bytes < 1e6 ? `${number(bytes / 1e3)} kB` : `${number(bytes / 1e6)} MB`;
  const isEmpty = files.length === 0;
  return (
    <section class="card composer" aria-label="Log">
      <label class={isEmpty ? "drop waiting" : "drop"}>
        <Icon name="upload" />
        <b>{isEmpty ? "Drop an access log here" : files.map((file) => file.name).join(", ")}</b>
        <small>
          {isEmpty ? `${Object.values(formats).join(" · ")}. Plain or .gz, one or several.` : size}
        </small>
        <span class={isEmpty ? "button primary" : "button"}>Choose files</span>
        <input
          type="file"
          multiple
          onChange={({ currentTarget }) => {
            choose(currentTarget.files);
            // So that choosing the same file again reads it again.
            currentTarget.value = "";
          }}
        />
      </label>
      {!isEmpty && <MappingFields />}
    </section>
  );
}
