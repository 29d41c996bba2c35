import { Rehearse } from "../rehearse/Rehearse";
import { Replay } from "../replay/Replay";
import { Try } from "../try/Try";
import { Notice } from "../ui/Notice";
import { Prose } from "../ui/Prose";
import { fileError } from "../workspace/served";
import { isKept } from "../workspace/store";
import { Header } from "./Header";
import { openingError, view } from "./route";
import { Announcement } from "./Undo";

export { openFirstView } from "./route";

const views = { service: Rehearse, try: Try, replay: Replay };

export function App() {
  const View = views[view.value];
  const dismiss = () => {
    openingError.value = null;
  };
  return (
    <>
      <Header />
      <main>
        {openingError.value && <Notice actions={{ Dismiss: dismiss }}>{openingError.value}</Notice>}
        {fileError.value && (
          <Notice>
            <Prose text={fileError.value} />
          </Notice>
        )}
        {!isKept.value && (
          <Notice>
            This browser will not store your workspace. Export it before you close the tab.
          </Notice>
        )}
        <View />
        <Announcement />
      </main>
      <footer>
        Every verdict here comes from the code that Weir runs in Envoy, compiled for your browser.
        Your workspace is kept in this browser, and is sent nowhere.
      </footer>
    </>
  );
}
