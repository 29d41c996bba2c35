import { Icon, type IconName } from "./Icon";

const icons = { good: "check", bad: "cross", waiting: "clock", shadow: "warning" } satisfies Record<
  string,
  IconName
>;

export type Mood = keyof typeof icons;

export function Verdict({ mood, children }: { mood: Mood; children: string }) {
  return (
    <span class={`verdict verdict-${mood}`}>
      <Icon name={icons[mood]} />
      {children}
    </span>
  );
}
