export function Tag({ side }: { side: "a" | "b" }) {
  return <span class={`tag tag-${side}`}>{side.toUpperCase()}</span>;
}
