import { useEffect, useRef } from "preact/hooks";
import type { Journey } from "../../pkg/weir_web";
import { number } from "../ui/format";
import { Icon } from "../ui/Icon";
import { runLength, time } from "./clock";
import { JourneyStory } from "./JourneyStory";
import { pauseAt } from "./playback";
import { Pair } from "./SideTag";
import { picked, sides } from "./state";

const start = (journey: Journey) => journey.attempts[0]?.sent_at ?? 0;

function inspect(journey: Journey | undefined) {
  if (!journey) return;
  picked.value = journey;
  pauseAt(start(journey) / runLength.value);
}

/** Picks a request near the playhead: one that met trouble, if any did. */
export function inspectNearest() {
  const journeys = sides[0].outcome.value?.journeys ?? [];
  const troubled = journeys.filter(
    ({ attempts }) => (attempts[0]?.ending ?? "served") !== "served",
  );
  const distance = (journey: Journey) => Math.abs(start(journey) - time.value);
  const candidates = troubled.length > 0 ? troubled : journeys;
  inspect(candidates.toSorted((a, b) => distance(a) - distance(b))[0]);
}

export function Inspector() {
  const card = useRef<HTMLElement>(null);
  const side = sides.find(({ pickedIndex }) => pickedIndex.value >= 0);
  const outcome = side?.outcome.value;
  const index = side?.pickedIndex.value ?? -1;
  const journey = outcome?.journeys[index];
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
      disabled={!outcome.journeys[index + by]}
      onClick={() => inspect(outcome.journeys[index + by])}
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
        {({ journeys, summary }, { pickedIndex }) => {
          const same = journeys[pickedIndex.value];
          if (!same) return <p class="quiet">This request is not in this side's sample.</p>;
          return <JourneyStory key={same} journey={same} limits={summary.limits} />;
        }}
      </Pair>
    </section>
  );
}
