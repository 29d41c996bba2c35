import type { ComponentChildren } from "preact";
import { Editor } from "../editor/Editor";
import { Hint } from "../editor/Hint";
import { FileHead, SaveButton } from "../workspace/FileHead";
import { policyField } from "../workspace/model";
import { activeSide, policies } from "../workspace/policies";
import { choose, edit } from "../workspace/store";

/** The workspace's active policy, and the choice of which that is. */
export function OwnEditor({ note, children }: { note: string; children?: ComponentChildren }) {
  const { side, name, text, problems } = policies[activeSide.value];
  return (
    <section class="card workbench" aria-label="Settings">
      <div class="card-head">
        <h2>Your policy</h2>
        <div class="actions joined">
          {Object.values(policies).map((policy) => (
            <button
              type="button"
              class="button small"
              aria-pressed={policy.side === side}
              onClick={() => choose({ active: policy.side })}
            >
              Use {policy.name}
            </button>
          ))}
        </div>
        <p class="whole-line">{note}</p>
      </div>
      {children}
      <div class="files">
        <FileHead side={side} text={text.value}>
          {side === "a" && <SaveButton />}
        </FileHead>
        <Editor
          label={`Policy ${name}`}
          text={text.value}
          problems={problems.value}
          language="policy"
          onChange={(edited) => edit(`Edit policy ${name}`, { [policyField(side)]: edited })}
        />
      </div>
      <Hint page="policy" />
    </section>
  );
}
