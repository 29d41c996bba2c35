import { useEffect, useState } from "preact/hooks";
import { write_retries } from "../../pkg/weir_web";
import { Editor } from "../editor/Editor";
import { Hint } from "../editor/Hint";
import { Notice } from "../ui/Notice";
import { FileHead, SaveButton } from "../workspace/FileHead";
import { policyField, type Texts } from "../workspace/model";
import { RetryMenu } from "./RetryMenu";
import { type Side, sides } from "./state";
import {
  editTexts,
  example,
  identity,
  makeMine,
  retries,
  scenario,
  scenarioCheck,
} from "./subject";

function SideRetry({ side }: { side: Side }) {
  const index = sides.indexOf(side);
  const change = (name: string) => {
    const [a = "", b = ""] = retries.value.with(index, name);
    const edited = write_retries(scenario.value, a, b) ?? scenario.value;
    editTexts(`Change side ${side.name}'s retries`, { scenario: edited });
  };
  return (
    <span class="inline-field">
      Callers retry
      <RetryMenu
        label={`Callers retry on side ${side.name}`}
        value={retries.value[index] ?? ""}
        canClear={scenarioCheck.value.has_mixed_retries}
        onChange={change}
      />
    </span>
  );
}

export function Workbench() {
  const [wasRefused, setRefused] = useState(false);
  useEffect(() => setRefused(false), [identity.value]);
  const defer = sides.some((side) => side.isRunnable.value && !side.outcome.value);
  const isOwn = !example.value;
  const editing = (label: string, name: keyof Texts) =>
    isOwn
      ? { onChange: (text: string) => editTexts(label, { [name]: text }) }
      : { onRefusedEdit: () => setRefused(true) };
  return (
    <section class="card workbench" aria-label="Settings">
      <div class="card-head">
        <h2>{isOwn ? "Your workspace" : "The example's text"}</h2>
        <p>{isOwn ? "Every edit runs at once." : "Read-only."}</p>
      </div>
      {wasRefused && !isOwn && (
        <Notice actions={{ "Copy and edit": makeMine }}>
          An example cannot be edited. Make it yours first.
        </Notice>
      )}
      <div class="files">
        {sides.map((side) => (
          <>
            <FileHead side={side.id} text={side.policy.value}>
              {isOwn && <SideRetry side={side} />}
              {isOwn && side.id === "a" && <SaveButton />}
            </FileHead>
            <Editor
              label={`Policy ${side.name}`}
              text={side.policy.value}
              problems={side.problems.value}
              language="policy"
              defer={defer}
              {...editing(`Edit policy ${side.name}`, policyField(side.id))}
            />
          </>
        ))}
        <FileHead text={scenario.value}>
          <small>The same arrivals meet both sides</small>
        </FileHead>
        <Editor
          label="Scenario"
          text={scenario.value}
          problems={scenarioCheck.value.problems}
          language="scenario"
          defer={defer}
          {...editing("Edit the scenario", "scenario")}
        />
      </div>
      {isOwn && <Hint page="scenarios" />}
    </section>
  );
}
