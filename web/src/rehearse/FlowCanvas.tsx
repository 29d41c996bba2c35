import { computed, effect, signal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { Flow, type Outcome, type Palette } from "../../pkg/weir_web";
import { colour } from "../app/theme";
import { number } from "../ui/format";
import { useWidth } from "../ui/useWidth";
import { time } from "./clock";
import { playing } from "./playback";
import { outcomes, picked, preset, type Side, sides } from "./state";

const flows = new Map(sides.map((side) => [side, signal<Flow | undefined>(undefined)]));

function hasLanes({ series }: Outcome): boolean {
  const isAboutGroups = ["groups", "cost"].includes(preset.value.focus);
  return isAboutGroups || series.gauges.some(({ group }) => group !== undefined);
}

for (const [side, flow] of flows) {
  side.runner.result.subscribe((result) => {
    const before = flow.peek();
    flow.value = result ? new Flow(result.packed, hasLanes(result.outcome)) : undefined;
    // Effects that still hold it run first.
    queueMicrotask(() => before?.free());
  });
}

const scales = computed(() => ({
  full_flow: Math.max(...Array.from(flows.values(), (flow) => flow.value?.peak_flow() ?? 0)),
  full_service: Math.max(...outcomes.value.flatMap(({ series }) => series.in_flight)),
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
  const flow = flows.get(side);

  useEffect(() => {
    const context = canvas.current?.getContext("2d");
    if (!context || !flow || width === 0) return;
    return effect(() => {
      // Setting a size also wipes the picture.
      context.canvas.width = Math.round(width * devicePixelRatio);
      context.canvas.height = Math.round(Flow.height() * devicePixelRatio);
      context.scale(devicePixelRatio, devicePixelRatio);
      const staged = flow.value;
      if (!staged) return;
      staged.set_stage({ width, ...scales.value, palette: palette.value });
      return effect(() => {
        const index = side.pickedIndex.value;
        staged.draw(context, time.value, index < 0 ? undefined : index, number);
      });
    });
  }, [side, flow, width]);

  const journeyAt = ({ offsetX, offsetY }: MouseEvent) => {
    const index = flow?.value?.pick(time.value, offsetX, offsetY);
    return index === undefined ? undefined : side.outcome.value?.journeys[index];
  };

  return (
    <canvas
      ref={canvas}
      class="flow"
      style={{ height: Flow.height() }}
      role="img"
      aria-label={`Requests flowing through side ${side.name}. The summary below has the figures.`}
      onPointerMove={(event) => event.currentTarget.classList.toggle("hit", !!journeyAt(event))}
      onClick={(event) => {
        const journey = journeyAt(event);
        if (!journey) return;
        playing.value = false;
        picked.value = journey;
      }}
    />
  );
}
