/** Fits the scenario to an access log. The log is then the replay view's too. */

import { untracked } from "@preact/signals";
import { useEffect } from "preact/hooks";
import type { Suggest } from "../engine/protocol";
import { Runner } from "../engine/Runner";
import { chooseLog, source } from "../replay/state";
import { acceptDrops, pickFiles } from "../ui/files";
import { Icon } from "../ui/Icon";
import { RunStatus } from "../ui/RunStatus";
import { replace } from "../workspace/store";

const fitter = new Runner<Suggest, string>();

fitter.result.subscribe((scenario) => {
  if (scenario === null) return;
  const names = untracked(() => fitter.stamp.value?.files.map(({ name }) => name).join(", "));
  replace("Fit a scenario", { scenario, origin: "" }, `The scenario is now fitted to ${names}.`);
});

function fit() {
  // So that the same scenario as last time is taken again.
  fitter.stop("idle");
  fitter.start({ kind: "suggest", ...source.value, scenario: true });
}

function fitTo(files: FileList) {
  chooseLog(files);
  fit();
}

export function FitButton() {
  useEffect(() => acceptDrops(fitTo), []);
  return (
    <button type="button" class="button" onClick={() => pickFiles({ multiple: true }, fitTo)}>
      <Icon name="upload" /> Fit to a log
    </button>
  );
}

export function FitStatus() {
  return (
    <>
      <RunStatus runner={fitter} onRestart={fit} />
      {fitter.state.value === "failed" && (
        <p class="form-note">
          You can say which field is which under{" "}
          <a class="link" href="#/replay">
            Replay a log
          </a>
          , and then run it again here.
        </p>
      )}
    </>
  );
}
