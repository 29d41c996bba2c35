import { computed, effect } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { Flow, type Palette } from "../../pkg/weir_web";
import { colour } from "../app/theme";
import { number } from "../ui/format";
import { useWidth } from "../ui/useWidth";
import { playing, time } from "./playback";
import { outcomes, picked, type Side, sides } from "./state";

const scales = computed(() => ({
  full_flow: Math.max(...sides.map(({ flow }) => flow.value?.peak_flow() ?? 0)),
  full_service: Math.max(...outcomes.value.flatMap(({ series }) => series.mean_in_flight)),
}));

const palette = computed<Palette>(() => ({
  font: getComputedStyle(document.body).fontFamily,
  ink: colour("ink"),
  muted: colour("muted"),
  line: colour("line-strong"),
  surface: colour("surface"),
  water: colour("water"),
  first: colour("first"),
  retry: colour("retry"),
  held: colour("held"),
  refused: colour("refused"),
  served: colour("served"),
}));

export function FlowCanvas({ side }: { side: Side }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const width = useWidth(canvas);
  const { flow } = side;

  useEffect(() => {
    const context = canvas.current?.getContext("2d");
    if (!context || width === 0) return;
    return effect(() => {
      // Setting a size also wipes the picture.
      context.canvas.width = Math.round(width * devicePixelRatio);
      context.canvas.height = Math.round(Flow.height() * devicePixelRatio);
      context.scale(devicePixelRatio, devicePixelRatio);
      const shown = flow.value;
      if (!shown) return;
      shown.set_view({ width, ...scales.value, palette: palette.value });
      return effect(() => shown.draw(context, time.value, side.pickedIndex.value, number));
    });
  }, [side, flow, width]);

  const markAt = ({ offsetX, offsetY }: MouseEvent) =>
    flow.value?.pick(time.value, offsetX, offsetY);

  return (
    <canvas
      ref={canvas}
      class="flow"
      style={{ height: Flow.height() }}
      role="img"
      aria-label={`Requests flowing through side ${side.name}. The summary below has the figures.`}
      onPointerMove={(event) =>
        event.currentTarget.classList.toggle("hit", markAt(event) !== undefined)
      }
      onClick={(event) => {
        const [index, attempt = 0] = markAt(event) ?? [];
        const journey = side.journey(index);
        if (!journey) return;
        playing.value = false;
        picked.value = { group: journey.group, number: journey.number, side: side.id, attempt };
      }}
    />
  );
}
