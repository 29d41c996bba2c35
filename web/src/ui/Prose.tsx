/** A message from the module, whose `backticks` mark code. */
export function Prose({ text }: { text: string }) {
  return <>{text.split(/`([^`]*)`/).map((part, at) => (at % 2 ? <code>{part}</code> : part))}</>;
}
