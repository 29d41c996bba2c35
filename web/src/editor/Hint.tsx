export function Hint({ page }: { page: "policy" | "scenarios" }) {
  return (
    <p class="hint">
      <span>
        <kbd>Ctrl</kbd>-<kbd>Space</kbd> completes. Hover for help.
      </span>
      <a href={`manual/${page}.html`} target="_blank" rel="noopener">
        Reference
      </a>
    </p>
  );
}
