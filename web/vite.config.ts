import { defineConfig } from "vite";
import { manual } from "./tools/manual.ts";
import { modules } from "./tools/modules.ts";

export default defineConfig({
  base: "./",
  plugins: [modules(), manual()],
  build: {
    // The first to have `light-dark()`. Its stand-in for older browsers ignores the theme button.
    target: ["chrome123", "firefox125", "safari17.5"],
    chunkSizeWarningLimit: 700,
    modulePreload: { polyfill: false },
  },
  // The editors' schemas lie beside the crates that define them.
  server: { fs: { allow: [".."] } },
  worker: { format: "es" },
});
