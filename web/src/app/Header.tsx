import { Icon } from "../ui/Icon";
import { ExportMenu } from "./ExportMenu";
import { view } from "./route";
import { ShareButton } from "./ShareButton";
import { isDark, toggleTheme } from "./theme";
import { UndoButtons } from "./Undo";

export function Header() {
  const links = [
    { name: "service", label: "Rehearse", href: "#/service" },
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
        <a href="manual/index.html" target="_blank" rel="noopener">
          Manual
        </a>
      </nav>
      <div class="actions">
        <UndoButtons />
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
