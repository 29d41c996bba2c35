const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function number(value: number): string {
  return (Math.abs(value) >= 100 ? whole : threeDigits).format(value);
}

/** A number that stands in a text, and so must not be rounded. */
export function exact(value: number): string {
  return value.toLocaleString("en", { maximumFractionDigits: 9 });
}

export function compact(value: number): string {
  return short.format(value).replace("K", "k");
}

/** Never rounds a part up to all or down to none. */
export function percent(part: number, total: number): string {
  if (total === 0) return "–";
  const share = (100 * part) / total;
  if (share > 0 && share < 1) return "<1%";
  if (share > 99 && share < 100) return ">99%";
  return `${whole.format(share)}%`;
}

/**
 * A request that the end of a run cut short was neither served nor failed. If many were, the share
 * is given as the range that they could still bring it to.
 */
export function servedShare(callers: { served: number; gave_up: number; unfinished: number }) {
  const { served, gave_up, unfinished } = callers;
  const all = served + gave_up + unfinished;
  if (unfinished <= all / 5) return percent(served, served + gave_up);
  return `${percent(served, all).slice(0, -1)}–${percent(served + unfinished, all)}`;
}

export function duration(seconds: number): string {
  if (seconds === 0) return "0 s";
  if (seconds < 1) return `${number(seconds * 1000)} ms`;
  if (seconds < 300) return `${number(seconds)} s`;
  if (seconds < 7200) return `${number(seconds / 60)} min`;
  if (seconds < 172_800) return `${number(seconds / 3600)} h`;
  return `${number(seconds / 86_400)} d`;
}

export function plural(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** A short name for a text, which ties a result to the text that made it. */
export function fingerprint(text: string): string {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return (hash >>> 8).toString(16).padStart(6, "0");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function milliseconds(value: number): string {
  return duration(value / 1000);
}

/** A time on a run's clock, with the same number of digits all through a run of that length. */
export function clock(seconds: number, length: number): string {
  if (length < 600) return `${seconds.toFixed(length <= 20 ? 2 : 1)} s`;
  const pad = (part: number) => String(Math.floor(part)).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${pad((seconds / 60) % 60)}:${pad(seconds % 60)}`;
}

export function spread(mean: number, deviation: number): string {
  return number(mean) + (deviation > 0 ? ` ± ${number(deviation)}` : "");
}

/** An RFC 3339 time in UTC, to the second. */
export function moment(time: string): string {
  return time.slice(0, 19).replace("T", " ");
}
