import { useSignalEffect } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { FocusChart, OtherCharts } from "./Charts";
import { FlowKey } from "./FlowKey";
import { Inspector } from "./Inspector";
import { animate, playing } from "./playback";
import { SideCard } from "./SideCard";
import { Summary } from "./Summary";
import { outcomes, preset, presets, sides } from "./state";
import { Transport } from "./Transport";
import { Workbench } from "./Workbench";

export function Rehearse() {
  useSignalEffect(sides[0].run);
  useSignalEffect(sides[1].run);
  useSignalEffect(() => (playing.value && outcomes.value.length > 0 ? animate() : undefined));
  const { title, blurb } = preset.value;
  return (
    <>
      <PresetList />
      <div class="workspace">
        <div class="story">
          <h1>{title}</h1>
          <p>{blurb}</p>
        </div>
        <div class="results">
          <section class="card" aria-label="The two sides">
            <div class="pair">
              {sides.map((side) => (
                <SideCard side={side} />
              ))}
            </div>
            <Transport />
            <FlowKey />
          </section>
          <Inspector />
          <FocusChart />
          <Summary />
          <OtherCharts />
        </div>
        <Workbench />
      </div>
    </>
  );
}

function PresetList() {
  const list = useRef<HTMLElement>(null);
  const current = preset.value;
  useEffect(() => {
    const link = list.current?.querySelector<HTMLElement>(`[href="#/${current.slug}"]`);
    if (link) list.current?.scrollTo({ left: link.offsetLeft - 60 });
  }, [current]);
  return (
    <nav class="presets" aria-label="Presets" ref={list}>
      {presets.map((entry) => (
        <a href={`#/${entry.slug}`} aria-current={entry === current ? "page" : undefined}>
          {entry.title}
        </a>
      ))}
    </nav>
  );
}
