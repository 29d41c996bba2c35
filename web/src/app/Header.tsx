import { preset } from "../rehearse/state";
import { Icon } from "../ui/Icon";
import { ExportMenu } from "./ExportMenu";
import { view } from "./route";
import { ShareButton } from "./ShareButton";
import { isDark, toggleTheme } from "./theme";

export function Header() {
  const links = [
    { name: "rehearse", label: "Rehearse", href: `#/${preset.value.slug}` },
    { name: "try", label: "Try requests", href: "#/try" },
    { name: "replay", label: "Replay a log", href: "#/replay" },
  ];
  return (
    <header class="masthead">
      <div class="brand">
        <img src="icon.svg" alt="" width="26" height="26" />
        Weir
      </div>
      <nav aria-label="Views">
        {links.map(({ name, label, href }) => (
          <a href={href} aria-current={view.value === name ? "page" : undefined}>
            {label}
          </a>
        ))}
      </nav>
      <div class="actions">
        <ShareButton />
        <ExportMenu />
        <button
          type="button"
          class="button square"
          aria-label={isDark.value ? "Use the light theme" : "Use the dark theme"}
          onClick={toggleTheme}
        >
          <Icon name={isDark.value ? "sun" : "moon"} />
        </button>
      </div>
    </header>
  );
}
