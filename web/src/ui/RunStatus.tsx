import type { Status } from "../engine/Runner";
import { Notice } from "./Notice";

interface Props {
  status: Status;
  onCancel(): void;
  onRestart(): void;
}

/** Says nothing about a job that is quick and succeeds. */
export function RunStatus({ status, onCancel, onRestart }: Props) {
  if (status.state === "running" && status.progress > 0) {
    return (
      <div class="progress">
        <progress value={status.progress} aria-label="Progress" />
        <span>{Math.floor(status.progress * 100)}%</span>
        <button type="button" class="button" onClick={onCancel}>
          Cancel
        </button>
      </div>
    );
  }
  if (status.state !== "failed" && status.state !== "cancelled") return null;
  return (
    <Notice action="Run again" onAction={onRestart}>
      {status.state === "failed" ? status.error : "The run was cancelled."}
    </Notice>
  );
}
