import { clients } from "../engine/clients";
import { scenarioCheck } from "./subject";

interface Props {
  label: string;
  /** Empty where the text has no one name for it. */
  value: string;
  canClear?: boolean;
  onChange(name: string): void;
}

const about = (name: string) => clients.find((client) => client.name === name)?.about;

export function RetryMenu({ label, value, canClear, onChange }: Props) {
  const { retries, problems } = scenarioCheck.value;
  const names = new Set([...(canClear ? [""] : []), ...retries, value]);
  return (
    <select
      aria-label={label}
      title={about(value)}
      value={value}
      disabled={problems.length > 0}
      onChange={({ currentTarget }) => onChange(currentTarget.value)}
    >
      {Array.from(names, (name) => (
        <option value={name} title={about(name)}>
          {name || "as written"}
        </option>
      ))}
    </select>
  );
}
