/** The short way to describe a service. Each field is one value in the scenario's text. */

import { useState } from "preact/hooks";
import { check_scenario, read_field, read_quantity, write_field } from "../../pkg/weir_web";
import { Prose } from "../ui/Prose";
import { STARTER } from "../workspace/model";
import { replace } from "../workspace/store";
import { FitButton, FitStatus } from "./Fit";
import { RetryMenu } from "./RetryMenu";
import { editTexts, scenario, scenarioCheck } from "./subject";
import { UnitField } from "./UnitField";

interface Field {
  label: string;
  /** Where the number may be written. If it is nowhere, the first of these is added. */
  paths: string[];
  unit: string;
  /** What leaving it out means; absent if it cannot be left out. */
  unset?: string;
}

const GROUP = "callers.0";
const SERVICE = "upstream.service";

const RATE: Field = {
  label: "Rate",
  paths: [`${GROUP}.arrivals.poisson`, `${GROUP}.arrivals.steady`, `${GROUP}.arrivals.ramp.to`],
  unit: "/s",
};
const CALLERS: Field = { label: "Callers", paths: [`${GROUP}.count`], unit: "", unset: "1" };
const POOL: Field = { label: "Pool", paths: ["upstream.pool"], unit: "", unset: "any" };
const TIME: Field = {
  label: "Service time",
  paths: [SERVICE, `${SERVICE}.exponential`, `${SERVICE}.median`],
  unit: "ms",
  unset: "10",
};

interface Props {
  field: Field;
  onError(message: string): void;
}

function NumberField({ field: { label, paths, unit: usual, unset }, onError }: Props) {
  /** What is being typed, which may not be a number yet. */
  const [typed, setTyped] = useState<string | null>(null);
  const text = scenario.value;
  const quantity = paths.map((path) => read_quantity(text, path)).find(Boolean);
  const { path = paths[0] ?? "", unit = usual } = quantity ?? {};
  const isOtherwise = !quantity && (unset === undefined || read_field(text, path) !== undefined);

  const write = (value: string) => {
    setTyped(value);
    if (value === "" && unset === undefined) return;
    const edited = write_field(text, path, value === "" ? undefined : `${value}${unit}`);
    const [problem] = edited === undefined ? [] : check_scenario(edited).problems;
    const isGood = edited !== undefined && !problem;
    onError(isGood ? "" : `${label} is unchanged: ${problem?.message ?? "edit it in the text"}.`);
    if (isGood) editTexts(`Change the ${label.toLowerCase()}`, { scenario: edited });
  };
  return (
    <UnitField
      label={label}
      unit={isOtherwise ? "" : unit}
      value={typed ?? quantity?.value ?? ""}
      placeholder={isOtherwise ? "see the text" : unset}
      disabled={isOtherwise || scenarioCheck.value.problems.length > 0}
      onInput={({ currentTarget }) => write(currentTarget.value)}
      onKeyDown={({ ctrlKey, metaKey }) => (ctrlKey || metaKey) && setTyped(null)}
      onBlur={() => {
        setTyped(null);
        onError("");
      }}
    />
  );
}

function simplify() {
  const simple = { scenario: STARTER.scenario, origin: "" };
  replace("Start a simple scenario", simple, "A simple scenario replaced the last one.");
}

export function ServiceForm() {
  const [error, setError] = useState("");
  const text = scenario.value;
  const retry = read_field(text, `${GROUP}.retry`) ?? "none";
  const hasOthers = read_field(text, "callers.1") !== undefined;
  const isPlain = !hasOthers && RATE.paths.some((path) => read_quantity(text, path));
  const chooseClient = (name: string) => {
    const edited = write_field(text, `${GROUP}.retry`, name);
    if (edited === undefined)
      setError("The retries have a block of their own; edit it in the text.");
    else editTexts("Change the client", { scenario: edited });
  };
  return (
    <section class="card service-form" aria-label="Describe your service">
      <div class="fields">
        <NumberField field={RATE} onError={setError} />
        <NumberField field={CALLERS} onError={setError} />
        <div class="field">
          Client
          <RetryMenu label="Client" value={retry} onChange={chooseClient} />
        </div>
        <NumberField field={POOL} onError={setError} />
        <NumberField field={TIME} onError={setError} />
        <FitButton />
      </div>
      <FitStatus />
      {error && (
        <p class="form-note form-error" role="alert">
          <Prose text={error} />
        </p>
      )}
      {!isPlain && (
        <p class="form-note">
          {hasOthers &&
            `Rate, callers and client are those of “${read_field(text, `${GROUP}.name`)}”. `}
          <button type="button" class="link" onClick={simplify}>
            Start from a simple scenario
          </button>
        </p>
      )}
    </section>
  );
}
