import { computed, effect, signal } from "@preact/signals";

function media(query: string) {
  const list = matchMedia(query);
  const matches = signal(list.matches);
  list.addEventListener("change", () => {
    matches.value = list.matches;
  });
  return matches;
}

const systemIsDark = media("(prefers-color-scheme: dark)");
const chosenDark = signal<boolean | null>(null);

export const reducedMotion = media("(prefers-reduced-motion: reduce)");
export const isDark = computed(() => chosenDark.value ?? systemIsDark.value);

export function toggleTheme() {
  chosenDark.value = !isDark.value;
}

effect(() => {
  document.documentElement.style.colorScheme = isDark.value ? "dark" : "light";
});

/** A colour of the stylesheet as a canvas needs it. A caller that tracks signals follows the theme. */
export function colour(token: string): string {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.colorScheme = isDark.value ? "dark" : "light";
  probe.style.color = `var(--${token})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

export function translucent(rgb: string, alpha: number): string {
  return rgb.replace(")", `, ${alpha})`);
}
