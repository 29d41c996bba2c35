import { useEffect, useRef } from "preact/hooks";
import type { Journey } from "../../pkg/weir_web";
import { number } from "../ui/format";
import { Icon } from "../ui/Icon";
import { runLength, time } from "./clock";
import { JourneyStory } from "./JourneyStory";
import { pauseAt } from "./playback";
import { Pair } from "./SideTag";
import { picked, sides } from "./state";

function inspect(journey: Journey | undefined) {
  if (!journey) return;
  picked.value = journey;
  pauseAt((journey.attempts[0]?.sent_at ?? 0) / runLength.value);
}

export function inspectNearest() {
  const [side] = sides;
  inspect(side.journey(side.flow.value?.nearest(time.value)));
}

export function Inspector() {
  const card = useRef<HTMLElement>(null);
  const side = sides.find(({ pickedIndex }) => pickedIndex.value !== undefined);
  const outcome = side?.outcome.value;
  const index = side?.pickedIndex.value ?? 0;
  const journey = side?.pickedJourney.value;
  const isOpen = journey !== undefined;
  useEffect(() => {
    if (isOpen) card.current?.scrollIntoView({ block: "nearest" });
  }, [isOpen]);
  if (!outcome || !journey) return null;

  const step = (by: number, name: "previous" | "next", label: string) => (
    <button
      type="button"
      class="button square"
      aria-label={label}
      disabled={!side?.journey(index + by)}
      onClick={() => inspect(side?.journey(index + by))}
    >
      <Icon name={name} />
    </button>
  );
  return (
    <section class="card inspector" aria-label="One request" ref={card}>
      <div class="card-head">
        <h2>{journey.request}</h2>
        <p>
          from {outcome.summary.groups[journey.group]?.name}, caller {number(journey.caller)}, at a
          cost of {number(journey.cost)}
        </p>
        <div class="actions">
          {step(-1, "previous", "Previous request")}
          {step(1, "next", "Next request")}
          <button
            type="button"
            class="button square"
            aria-label="Close"
            onClick={() => {
              picked.value = null;
            }}
          >
            <Icon name="cross" />
          </button>
        </div>
      </div>
      <Pair>
        {({ summary }, { pickedJourney }) => {
          const same = pickedJourney.value;
          if (!same) return <p class="quiet">This request is not in this side's sample.</p>;
          return <JourneyStory key={same} journey={same} limits={summary.limits} />;
        }}
      </Pair>
    </section>
  );
}
