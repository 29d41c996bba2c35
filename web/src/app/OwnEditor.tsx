import type { ComponentChildren } from "preact";
import { Editor } from "../editor/Editor";
import { policySchema } from "../editor/schemas";
import { policyField } from "../workspace/model";
import { activeSide } from "../workspace/policies";
import { edit } from "../workspace/store";
import { ownPolicy, ownProblems } from "./ownPolicy";

export function OwnEditor({ note, children }: { note: string; children?: ComponentChildren }) {
  return (
    <section class="card workbench" aria-label="Settings">
      <div class="card-head">
        <h2>Your policy</h2>
        <p>{note}</p>
      </div>
      {children}
      <div class="files">
        <Editor
          label="Policy"
          text={ownPolicy.value}
          problems={ownProblems.value}
          schema={policySchema}
          onChange={(text) => {
            edit("Edit the policy", { [policyField(activeSide.value)]: text });
          }}
        />
      </div>
    </section>
  );
}
