import { render } from "preact";
import { messageOf } from "./ui/format";
import { Notice } from "./ui/Notice";
import "./styles/index.css";

const root = document.getElementById("app") ?? document.body;

try {
  // The rest of the page calls into the module as it loads.
  await import("./engine/wasm");
  const { App, openFirstView } = await import("./app/App");
  await openFirstView();
  root.replaceChildren();
  render(<App />, root);
} catch (error) {
  root.replaceChildren();
  render(<Notice>The playground could not start: {messageOf(error)}</Notice>, root);
}
