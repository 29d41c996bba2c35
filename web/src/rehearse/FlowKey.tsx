import { Icon } from "../ui/Icon";
import { INSPECT_BUTTON, inspectNearest } from "./Inspector";

const marks = [
  { label: "First try", tone: "first", solid: true, path: "M6 3a3 3 0 1 0 .01 0" },
  { label: "Retry", tone: "retry", solid: true, path: "M2.8 2.2 10 6 2.8 9.8z" },
  { label: "Queued", tone: "held", path: "M6 3a3 3 0 1 0 .01 0" },
  { label: "Refused", tone: "refused", path: "M3 3l6 6M9 3 3 9" },
  { label: "Failed or timed out", tone: "refused", path: "M3 3h6v6H3z" },
  { label: "Served", tone: "served", path: "M2.5 6.2 5 8.8l4.5-5.6" },
];

export function FlowKey() {
  return (
    <div class="flow-key">
      <ul>
        {marks.map(({ label, tone, solid, path }) => (
          <li>
            <svg viewBox="0 0 12 12" aria-hidden="true" style={{ color: `var(--${tone})` }}>
              <path d={path} class={solid ? "solid" : undefined} />
            </svg>
            {label}
          </li>
        ))}
      </ul>
      <p>
        Marks are a sample.
        <button type="button" id={INSPECT_BUTTON} class="button small" onClick={inspectNearest}>
          <Icon name="search" /> Inspect a request
        </button>
      </p>
    </div>
  );
}
