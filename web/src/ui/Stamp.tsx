/** Names the text that made a result, by the fingerprints that the editors show. */
export function Stamp({ isStale, children }: { isStale?: boolean; children: string }) {
  return (
    <small class="stamp" title="Each editor shows the fingerprint of the text that is in it.">
      {isStale && <b>Out of date:</b>} from <code>{children}</code>
    </small>
  );
}
