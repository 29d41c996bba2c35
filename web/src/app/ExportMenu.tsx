import { useState } from "preact/hooks";
import { envoyConfiguration } from "../engine/envoy";
import { sides } from "../rehearse/state";
import { example, texts } from "../rehearse/subject";
import { swept } from "../rehearse/sweep";
import { replayer } from "../replay/state";
import { download } from "../ui/download";
import { pickFiles } from "../ui/files";
import { Icon } from "../ui/Icon";
import { STARTER } from "../workspace/model";
import { toFile } from "../workspace/parcel";
import { fileText, replace } from "../workspace/store";
import { openFile, parcel, reportErrors, view } from "./route";

interface Item {
  label: string;
  file: string;
  /** Absent while there is nothing right to export. */
  text: (() => string | Promise<string>) | undefined;
}

function jsonItem(label: string, file: string, isCurrent: boolean, result: () => unknown): Item {
  return { label, file, text: isCurrent ? () => JSON.stringify(result(), null, 2) : undefined };
}

function results(): Item[] {
  if (view.value === "try") return [];
  if (view.value === "replay") {
    const isDone = replayer.state.value === "done";
    const csv = replayer.result.value?.csv;
    return [
      jsonItem("Report", "report.json", isDone, () => replayer.result.value?.report),
      // Without the byte-order mark, Excel would garble names such as José.
      {
        label: "Refused callers",
        file: "refused.csv",
        text: isDone ? () => `\ufeff${csv}` : undefined,
      },
    ];
  }
  return [
    ...sides.map(({ id, name, runner, flow }) =>
      jsonItem(`Results ${name}`, `results-${id}.json`, runner.state.value === "done", () => {
        const { policy, scenario, side } = runner.stamp.value ?? {};
        return { made_from: { policy, scenario, side }, ...flow.value?.outcome() };
      }),
    ),
    jsonItem("Sweep", "sweep.json", swept.value !== null, () => swept.value),
  ];
}

function items(): Item[] {
  return [
    { label: "The whole workspace", file: "weir-workspace.json", text: () => toFile(parcel()) },
    ...sides.flatMap(({ id, name, policy, problems }) => [
      { label: `Policy ${name}`, file: `policy-${id}.yaml`, text: () => policy.value },
      {
        label: `Envoy configuration ${name}`,
        file: `envoy-${id}.yaml`,
        text: problems.value.length ? undefined : () => envoyConfiguration(policy.value),
      },
    ]),
    { label: "Scenario", file: "scenario.yaml", text: () => texts.value.scenario },
    ...results(),
  ];
}

function chooseFile() {
  pickFiles({ accept: ".json" }, (files) => files[0] && openFile(files[0]));
}

function startAgain() {
  const fresh = { ...STARTER, policyA: fileText.value ?? STARTER.policyA };
  replace("Start again", fresh, "Started a new workspace.");
  if (example.value) location.hash = "#/service";
}

export function ExportMenu() {
  // Closed, it need not follow every edit.
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" class="button" popovertarget="export">
        <Icon name="download" /> <span class="wide-only">Export</span>
      </button>
      <div
        id="export"
        class="menu list"
        popover="auto"
        onBeforeToggle={({ newState }) => setOpen(newState === "open")}
      >
        {isOpen &&
          items().map(({ label, file, text }) => (
            <button
              type="button"
              disabled={!text}
              onClick={() => reportErrors(async () => text && download(file, await text()))}
            >
              {label} <small>{file}</small>
            </button>
          ))}
        <small>
          To run a configuration, get the filter with{" "}
          <code>weir export filter &gt; weir_filter.wasm</code>, then start{" "}
          <code>envoy -c envoy-a.yaml</code> in the same folder.
        </small>
        <hr />
        <button type="button" popovertarget="export" onClick={chooseFile}>
          Open a workspace file…
        </button>
        <button type="button" popovertarget="export" onClick={startAgain}>
          Start a new workspace
        </button>
      </div>
    </>
  );
}
