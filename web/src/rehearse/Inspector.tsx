import { useEffect, useRef } from "preact/hooks";
import { number } from "../ui/format";
import { Icon } from "../ui/Icon";
import { JourneyStory } from "./JourneyStory";
import { Pair } from "./Pair";
import { pauseAt, time } from "./playback";
import { picked, type Side, sides } from "./state";

export const INSPECT_BUTTON = "inspect";

function inspect(side: Side, index: number | undefined) {
  const journey = side.journey(index);
  if (!journey) return;
  picked.value = { group: journey.group, number: journey.number, side: side.id, attempt: 0 };
  pauseAt(journey.attempts[0]?.sent_at ?? 0);
}

export function inspectNearest() {
  const side = sides.find(({ flow }) => flow.value);
  if (side) inspect(side, side.flow.value?.nearest(time.value));
}

function close() {
  picked.value = null;
  document.getElementById(INSPECT_BUTTON)?.focus();
}

/** Unless the key has already closed something nearer, such as a menu. */
function closeOnEscape({ key, defaultPrevented }: KeyboardEvent) {
  if (key === "Escape" && !defaultPrevented && !document.querySelector(":popover-open")) close();
}

export function Inspector() {
  const card = useRef<HTMLElement>(null);
  const request = picked.value;
  const side = sides.find(({ id }) => id === request?.side);
  const outcome = side?.outcome.value;
  const index = side?.pickedIndex.value ?? 0;
  const journey = side?.pickedJourney.value;
  const isOpen = request !== null;
  useEffect(() => {
    if (!isOpen) return;
    card.current?.focus({ preventScroll: true });
    card.current?.scrollIntoView({ block: "nearest" });
    addEventListener("keydown", closeOnEscape);
    return () => removeEventListener("keydown", closeOnEscape);
  }, [isOpen]);
  if (!side || !outcome || !journey) return null;

  const step = (by: number, name: "previous" | "next", label: string) => (
    <button
      type="button"
      class="button square"
      aria-label={label}
      disabled={!side.journey(index + by)}
      onClick={() => inspect(side, index + by)}
    >
      <Icon name={name} />
    </button>
  );
  return (
    <section class="card inspector" aria-label="One request" ref={card} tabindex={-1}>
      <div class="card-head">
        <h2>{journey.request}</h2>
        <p>
          from {outcome.summary.groups[journey.group]?.name}, caller {number(journey.caller)}, at a
          cost of {number(journey.cost)}
        </p>
        <div class="actions">
          {step(-1, "previous", "Previous request")}
          {step(1, "next", "Next request")}
          <button type="button" class="button square" aria-label="Close" onClick={close}>
            <Icon name="cross" />
          </button>
        </div>
      </div>
      <Pair>
        {({ summary }, { id, pickedJourney }) => {
          const same = pickedJourney.value;
          if (!same) return <p class="quiet">This request is not in this side's sample.</p>;
          const opened = id === request?.side ? request.attempt : 0;
          return (
            <JourneyStory key={request} journey={same} limits={summary.limits} opened={opened} />
          );
        }}
      </Pair>
    </section>
  );
}
