import { effect } from "@preact/signals";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { Icon } from "../ui/Icon";
import { presets } from "../workspace/presets";
import { FocusChart, OtherCharts } from "./Charts";
import { FlowKey } from "./FlowKey";
import { Inspector } from "./Inspector";
import { LimitTotals } from "./LimitTotals";
import { cue } from "./playback";
import { ServiceForm } from "./ServiceForm";
import { SideCard } from "./SideCard";
import { Sliders } from "./Sliders";
import { Summary } from "./Summary";
import { SweepCard } from "./SweepCard";
import { sides } from "./state";
import { example, makeMine } from "./subject";
import { Transport } from "./Transport";
import { Workbench } from "./Workbench";

const OWN = {
  slug: "service",
  title: "Your service",
  blurb:
    "Describe it, or drop its access log here. Two policies meet the same callers, and a sweep finds the limit.",
};

function follow() {
  const disposers = [...sides.map((side) => side.follow()), effect(cue)];
  return () => {
    for (const dispose of disposers) dispose();
  };
}

export function Rehearse() {
  useLayoutEffect(follow, []);
  const { slug, title, blurb } = example.value?.preset ?? OWN;
  return (
    <>
      <Subjects current={slug} />
      <div class="workspace">
        <div class="story">
          <div class="story-head">
            <h1>{title}</h1>
            {example.value && (
              <button type="button" class="button primary" onClick={makeMine}>
                <Icon name="pencil" /> Make this mine
              </button>
            )}
          </div>
          <p>{blurb}</p>
        </div>
        <div class="results">
          {!example.value && <ServiceForm />}
          <Sliders />
          <section class="card" aria-label="The two sides">
            <div class="pair sides">
              {sides.map((side) => (
                <SideCard side={side} />
              ))}
            </div>
            <Transport />
            <FlowKey />
          </section>
          <Inspector />
          <FocusChart />
          <SweepCard />
          <Summary />
          <LimitTotals />
          <OtherCharts />
        </div>
        <Workbench />
      </div>
    </>
  );
}

function Subjects({ current }: { current: string }) {
  const list = useRef<HTMLElement>(null);
  useEffect(() => {
    const tab = list.current?.querySelector<HTMLElement>(`[href="#/${current}"]`);
    if (tab) list.current?.scrollTo({ left: tab.offsetLeft - 60 });
  }, [current]);
  const link = ({ slug, title }: { slug: string; title: string }) => (
    <a href={`#/${slug}`} aria-current={slug === current ? "page" : undefined}>
      {title}
    </a>
  );
  return (
    <nav class="presets" aria-label="Your service and examples" ref={list}>
      {link(OWN)}
      <span>Examples</span>
      {presets.map(link)}
    </nav>
  );
}
