import { batch } from "@preact/signals";
import { useState } from "preact/hooks";
import { read_slider, type Slider as Setting, write_slider } from "../../pkg/weir_web";
import { Editor } from "../editor/Editor";
import { policySchema, scenarioSchema } from "../editor/schemas";
import { Icon } from "../ui/Icon";
import { Slider } from "../ui/Slider";
import { Tabs } from "../ui/Tabs";
import { openPreset, preset, type Side, scenario, scenarioCheck, sides } from "./state";

function read(setting: Setting): number | undefined {
  const texts =
    setting.file === "scenario" ? [scenario.value] : sides.map((side) => side.choice.value.policy);
  return texts.map((text) => read_slider(setting, text)).find((value) => value !== undefined);
}

function write(setting: Setting, value: number) {
  const edit = (text: string) => write_slider(setting, text, value) ?? text;
  if (setting.file === "scenario") {
    scenario.value = edit(scenario.value);
    return;
  }
  batch(() => {
    for (const side of sides) {
      const policy = edit(side.choice.value.policy);
      if (policy !== side.choice.value.policy) side.change({ policy });
    }
  });
}

function RetryChoice({ side }: { side: Side }) {
  const { retry } = side.choice.value;
  const names = new Set([...scenarioCheck.value.retries, ...(retry ? [retry] : [])]);
  return (
    <label class="field">
      Callers of {side.name} retry
      <select
        value={retry}
        onChange={({ currentTarget }) => side.change({ retry: currentTarget.value })}
      >
        <option value="">as the scenario says</option>
        {Array.from(names, (name) => (
          <option value={name}>{name}</option>
        ))}
      </select>
    </label>
  );
}

function Editors() {
  const [tab, setTab] = useState(0);
  const side = sides[tab];
  const title = (name: string, errors: number) => (
    <>
      {name}
      {errors > 0 && <span class="count">{errors}</span>}
    </>
  );
  const tabs = [
    ...sides.map(({ name, problems }) => title(`Policy ${name}`, problems.value.length)),
    title("Scenario", scenarioCheck.value.problems.length),
  ];
  return (
    <Tabs label="Files" tabs={tabs} selected={tab} onSelect={setTab}>
      {side ? (
        <Editor
          key={`${preset.value.slug} ${side.name} ${side.choice.value.variant}`}
          label={`Policy ${side.name}`}
          text={side.choice.value.policy}
          problems={side.problems.value}
          schema={policySchema}
          onChange={(policy) => side.change({ policy })}
        />
      ) : (
        <Editor
          key={preset.value.slug}
          label="Scenario"
          text={scenario.value}
          problems={scenarioCheck.value.problems}
          schema={scenarioSchema}
          onChange={(text) => {
            scenario.value = text;
          }}
        />
      )}
    </Tabs>
  );
}

export function Workbench() {
  return (
    <section class="card workbench" aria-label="Settings">
      <div class="card-head">
        <h2>Change anything</h2>
        <div class="actions">
          <button type="button" class="button small" onClick={() => openPreset(preset.value)}>
            <Icon name="reset" /> Reset
          </button>
        </div>
      </div>
      <div class="settings">
        {preset.value.sliders.map((setting) => (
          <Slider
            key={setting}
            {...setting}
            value={read(setting)}
            onInput={(value) => write(setting, value)}
          />
        ))}
      </div>
      <div class="settings">
        {sides.map((side) => (
          <RetryChoice side={side} />
        ))}
      </div>
      <Editors />
    </section>
  );
}
