import type { Format } from "../../pkg/weir_web_logs";
import { number } from "../ui/format";
import { Icon } from "../ui/Icon";
import { chooseLog, earlierMapping, flags, replayer, setMapping, source } from "./state";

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

const choices = [
  { field: "format", unset: "Recognise it", options: formats },
  {
    field: "decimal",
    unset: "As the numbers show",
    options: { point: "point: 1,250.5", comma: "comma: 1.250,5" },
  },
] as const;

/** Stays in view while the fields are folded away. */
function MappingInUse() {
  const [own, earlier] = [source.value.mapping, earlierMapping.value].map(flags);
  if (!own && !earlier) return null;
  return (
    <p class="quiet aside mapping">
      {own ? "This log is read with" : "The last log was read with"} <code>{own || earlier}</code>
      <button
        type="button"
        class="button small"
        onClick={() => setMapping(own ? {} : earlierMapping.value)}
      >
        {own ? "Clear" : "Use it for this log"}
      </button>
    </p>
  );
}

function MappingFields() {
  const current = source.value.mapping;
  const remap = (part: object) => setMapping({ ...source.value.mapping, ...part });
  const input = (flag: string, example: string, text: string, onText: (text: string) => void) => (
    <label class="field">
      {flag}
      <input
        spellcheck={false}
        placeholder={example}
        // Set directly, so that a render does not undo what is being typed.
        ref={(input) => {
          if (input && input !== document.activeElement) input.value = text;
        }}
        onChange={({ currentTarget }) => onText(currentTarget.value.trim())}
      />
    </label>
  );
  const fields = replayer.result.value?.fields;
  return (
    <details>
      <summary>Say which field is which</summary>
      <div class="more-fields" key={source.value.choice}>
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
        {choices.map(({ field, unset, options }) => (
          <label class="field">
            --{field}
            <select
              value={current[field] ?? ""}
              onChange={({ currentTarget }) => remap({ [field]: currentTarget.value || undefined })}
            >
              <option value="">{unset}</option>
              {Object.entries(options).map(([value, label]) => (
                <option value={value}>{label}</option>
              ))}
            </select>
          </label>
        ))}
      </div>
      {fields && <p class="quiet aside">The log's fields: {fields.join(", ")}.</p>}
    </details>
  );
}

export function LogCard() {
  const { files } = source.value;
  const bytes = files.reduce((sum, file) => sum + file.size, 0);
  const size = bytes < 1e6 ? `${number(bytes / 1e3)} kB` : `${number(bytes / 1e6)} MB`;
  const isEmpty = files.length === 0;
  return (
    <section class="card composer" aria-label="Log">
      <label class={isEmpty ? "drop waiting" : "drop"}>
        <Icon name="upload" />
        <b>{isEmpty ? "Drop an access log here" : files.map((file) => file.name).join(", ")}</b>
        <small>
          {isEmpty
            ? "Envoy, nginx, Apache, Caddy, Traefik, HAProxy, ALB, CloudFront, IIS, Cloudflare, JSON or CSV. Plain or gzipped, one or several."
            : size}
        </small>
        <span class={isEmpty ? "button primary" : "button"}>Choose files</span>
        <input
          type="file"
          multiple
          onChange={({ currentTarget }) => {
            chooseLog(currentTarget.files);
            // So that choosing the same file again reads it again.
            currentTarget.value = "";
          }}
        />
      </label>
      {!isEmpty && <MappingInUse />}
      {!isEmpty && <MappingFields />}
    </section>
  );
}
