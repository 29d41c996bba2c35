import { computed } from "@preact/signals";
import { clock, duration } from "../ui/format";
import { Icon } from "../ui/Icon";
import { pauseAt, playing, runLength, speed, time } from "./playback";
import { outcomes } from "./state";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4];
const STOPS = 500;

const stop = computed(() => Math.round((time.value / (runLength.value || 1)) * STOPS));
const reading = computed(() => clock(time.value, runLength.value));

export function Transport() {
  const length = runLength.value;
  const faults = outcomes.value[0]?.faults ?? [];
  const share = (seconds: number) => `${(100 * Math.min(seconds, length)) / (length || 1)}%`;
  return (
    <div class="transport">
      <button
        type="button"
        class="button primary round"
        aria-label={playing.value ? "Pause" : "Play"}
        onClick={() => {
          playing.value = !playing.value;
        }}
      >
        <Icon name={playing.value ? "pause" : "play"} />
      </button>
      <div class="timeline">
        <input
          type="range"
          aria-label="Time"
          aria-valuetext={reading}
          max={STOPS}
          value={stop}
          onInput={({ currentTarget }) => pauseAt((currentTarget.valueAsNumber / STOPS) * length)}
        />
        {faults.map(({ from, until, label }) => (
          <div
            class="fault"
            title={label}
            style={{ marginLeft: share(from), width: share(Math.min(until, length) - from) }}
          >
            {label}
          </div>
        ))}
      </div>
      <span class="clock">
        <b>{reading}</b> of {duration(length)}
      </span>
      <select
        aria-label="Speed"
        value={speed.value}
        onChange={({ currentTarget }) => {
          speed.value = Number(currentTarget.value);
        }}
      >
        {SPEEDS.map((option) => (
          <option value={option}>{option}×</option>
        ))}
      </select>
    </div>
  );
}
