import { render } from "preact";
import { messageOf } from "./ui/format";
import { Notice } from "./ui/Notice";
import "./styles/index.css";

const root = document.getElementById("app") ?? document.body;

try {
  // The canvas does not redraw when a font arrives, so the font comes first.
  await Promise.all([import("./engine/wasm"), document.fonts.load("1em Inter")]);
  const { App, openFirstView } = await import("./app/App");
  await openFirstView();
  render(<App />, root);
} catch (error) {
  render(<Notice>The playground could not start: {messageOf(error)}</Notice>, root);
}
