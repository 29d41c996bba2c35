import { type ReadonlySignal, useSignal } from "@preact/signals";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { FaultSpan } from "../../pkg/weir_web";
import { isDark } from "../app/theme";
import { useWidth } from "../ui/useWidth";
import { Key, type Line } from "./Key";
import { type Axes, options } from "./options";

interface Props extends Axes {
  label: string;
  lines: Line[];
  /** Value `i` of each line covers the time from `i * step` to `(i + 1) * step`. */
  step: number;
  faults?: FaultSpan[];
  playhead?: ReadonlySignal<number>;
  onSeek?(time: number): void;
}

export function Chart(props: Props) {
  const { label, lines, step, duration, playhead, onSeek } = props;
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const latest = useRef(props);
  latest.current = props;
  const width = useWidth(host);
  const hovered = useSignal<number | null>(null);
  const needle = useMemo(
    () => Object.assign(document.createElement("div"), { className: "needle" }),
    [],
  );
  const look = JSON.stringify([isDark.value, lines.map(({ values, ...style }) => style)]);

  useLayoutEffect(() => {
    if (!host.current || width === 0) return;
    const onCursor = (index: number | null) => {
      hovered.value = index;
    };
    const chart = new uPlot(options(latest, width, onCursor), [[]], host.current);
    chart.over.onclick = ({ offsetX }) => latest.current.onSeek?.(chart.posToVal(offsetX, "x"));
    if (playhead) chart.over.append(needle);
    plot.current = chart;
    return () => chart.destroy();
  }, [width, look, playhead, hovered, needle]);

  useLayoutEffect(
    () =>
      playhead?.subscribe((time) => {
        needle.style.translate = `${Math.min(time / duration, 1) * 100}%`;
      }),
    [playhead, duration, needle],
  );

  useLayoutEffect(() => {
    const times = lines[0]?.values.map((_, index) => (index + 0.5) * step) ?? [];
    plot.current?.setData([times, ...lines.map(({ values }) => values.map((v) => v ?? null))]);
  });

  const index = () => hovered.value ?? (playhead ? Math.floor(playhead.value / step) : null);

  return (
    <figure class={onSeek ? "chart seekable" : "chart"}>
      <Key lines={lines} index={index} format={props.format} />
      <div class="plot" ref={host} role="img" aria-label={label} style={{ height: props.height }} />
    </figure>
  );
}
