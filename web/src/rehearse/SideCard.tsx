import { Figures } from "../ui/Figures";
import { fingerprint } from "../ui/format";
import { Icon } from "../ui/Icon";
import { Notice } from "../ui/Notice";
import { Prose } from "../ui/Prose";
import { RunStatus } from "../ui/RunStatus";
import { Stamp } from "../ui/Stamp";
import { Tag } from "../ui/Tag";
import { FlowCanvas } from "./FlowCanvas";
import { headline, pending } from "./headline";
import type { Side } from "./state";
import { chooseVariant, example, focus, scenarioCheck } from "./subject";

const roles = { trap: "The trap", cure: "The cure", other: "Another way" };

/** The menu lies over the heading, which can wrap as a menu's own text cannot. */
function SideHead({ side }: { side: Side }) {
  const { label, role } = side.title.value;
  const variants = example.value?.preset.variants;
  return (
    <div class="side-head">
      <Tag side={side.id} />
      <div class="title">
        <h2>{label}</h2>
        {variants && <Icon name="down" />}
        {variants && (
          <select
            aria-label={`Variant of side ${side.name}`}
            value={side.variant.value?.slug}
            onChange={({ currentTarget }) => chooseVariant(side.id, currentTarget.value)}
          >
            {variants.map((variant) => (
              <option value={variant.slug}>{variant.label}</option>
            ))}
          </select>
        )}
      </div>
      {role && <span class={`role role-${role}`}>{roles[role]}</span>}
    </div>
  );
}

export function SideCard({ side }: { side: Side }) {
  const { runner } = side;
  const [outcome, job, state] = [side.outcome.value, runner.stamp.value, runner.state.value];
  const broken =
    (side.problems.value.length > 0 && `Policy ${side.name}`) ||
    (scenarioCheck.value.problems.length > 0 && "The scenario");
  const warnings = [runner.result.value?.overrun ?? [], outcome?.warnings ?? []].flat();
  return (
    <section
      class={side.isStale.value ? "side stale" : "side"}
      aria-label={`Side ${side.name}`}
      aria-busy={state === "running"}
    >
      <SideHead side={side} />
      <Figures figures={outcome ? headline(outcome, focus.value) : pending} />
      <div class="stage">
        <FlowCanvas side={side} />
        <div class="over-stage">
          {broken && <Notice>{broken} has errors, so there is nothing to run.</Notice>}
          <RunStatus runner={runner} onRestart={side.run} />
        </div>
      </div>
      <div class="side-foot">
        {warnings.map((warning) => (
          <Notice>
            <Prose text={warning} />
          </Notice>
        ))}
        {job && (
          <Stamp isStale={side.isStale.value}>
            {`policy ${fingerprint(job.policy)}, scenario ${fingerprint(job.scenario)}`}
          </Stamp>
        )}
      </div>
    </section>
  );
}
