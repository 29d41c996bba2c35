import type { ComponentChildren } from "preact";
import { fingerprint } from "../ui/format";
import { Tag } from "../ui/Tag";
import type { SideName } from "./model";
import { canSave, fileName, isSaved, save } from "./served";

interface Props {
  /** Absent for the scenario. */
  side?: SideName;
  text: string;
  children?: ComponentChildren;
}

export function FileHead({ side, text, children }: Props) {
  return (
    <div class="file-head">
      <h3>
        {side && <Tag side={side} />} {side ? "Policy" : "Scenario"}
        <code title="Results name the text that made them by this fingerprint.">
          {fingerprint(text)}
        </code>
      </h3>
      {children}
    </div>
  );
}

/** Policy A is the served file, if there is one. */
export function SaveButton() {
  if (!fileName.value) return null;
  if (isSaved.value) return <small class="file-name">The same as {fileName.value}</small>;
  if (!canSave.value) return <small class="file-name">Not saved to {fileName.value}</small>;
  return (
    <button type="button" class="button small primary file-name" onClick={save}>
      Save to {fileName.value}
    </button>
  );
}
