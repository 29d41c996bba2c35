import { defineConfig } from "vite";

export default defineConfig({
  base: "./",
  build: { target: "es2023", chunkSizeWarningLimit: 700, modulePreload: { polyfill: false } },
  worker: { format: "es" },
});
