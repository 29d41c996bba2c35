import type { ComponentChildren } from "preact";
import { Icon } from "./Icon";

interface Props {
  children: ComponentChildren;
  action?: string;
  onAction?(): void;
}

export function Notice({ children, action, onAction }: Props) {
  return (
    <div class="notice" role="alert">
      <Icon name="warning" />
      <p>{children}</p>
      {action && (
        <button type="button" class="button" onClick={onAction}>
          {action}
        </button>
      )}
    </div>
  );
}
