/** A Vite plugin that turns docs/ into the pages of manual/, so that help travels with the site. */

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Marked } from "marked";
import type { Plugin } from "vite";

const ROOT = join(import.meta.dirname, "../..");
const DOCS = join(ROOT, "docs");
const STYLES = ["tokens.css", "manual.css"];

const asText = (text: string) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const titleOf = (markdown: string) => /^# (.*)/m.exec(markdown)?.[1] ?? "Weir";

/** As GitHub makes it, since the docs' own links expect that. */
function anchor(heading: string): string {
  const kept = heading.toLowerCase().replace(/[^\p{L}\p{N} _-]/gu, "");
  return kept.replaceAll(" ", "-");
}

/** Nothing for a file of the repository that the site does not hold. */
function address(href: string): string | undefined {
  if (/^(#|https?:)/.test(href)) return href;
  const local = href.replace(/^docs\//, "").replace(/^\.\.\/README\.md/, "index.md");
  return /^[a-z-]+\.(md|png|svg)(#|$)/.test(local) ? local.replace(".md", ".html") : undefined;
}

const markdown = new Marked({
  walkTokens(token) {
    if (token.type === "image") token.href = address(token.href) ?? "";
  },
  renderer: {
    heading({ tokens, depth, text }) {
      return `<h${depth} id="${anchor(text)}">${this.parser.parseInline(tokens)}</h${depth}>\n`;
    },
    link({ href, tokens }) {
      const [target, label] = [address(href), this.parser.parseInline(tokens)];
      return target ? `<a href="${target}">${label}</a>` : label;
    },
  },
});

function page(name: string, pages: Map<string, string>): string {
  const text = pages.get(name) ?? "";
  const links = Array.from(pages, ([other, source]) => {
    const current = other === name ? ' aria-current="page"' : "";
    return `<a href="${other}.html"${current}>${asText(titleOf(source).replace(/:.*/, ""))}</a>`;
  });
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'self'; style-src 'self' 'unsafe-inline'">
<title>${asText(titleOf(text))} · Weir manual</title>
<link rel="icon" href="../icon.svg">
<link rel="stylesheet" href="manual.css">
<nav aria-label="Manual"><a href="../">← Playground</a>${links.join("")}</nav>
<main>${markdown.parse(text)}</main>
</html>`;
}

function files(): Map<string, string | Buffer> {
  const read = (...parts: string[]) => readFileSync(join(...parts), "utf8");
  const readme = read(ROOT, "README.md");
  // The README ends with a table of the pages, in the order that a newcomer needs them.
  const place = (name: string) => readme.lastIndexOf(`(docs/${name})`);
  const names = readdirSync(DOCS).toSorted((a, b) => place(a) - place(b));
  const pages = new Map([["index", readme]]);
  const built = new Map<string, string | Buffer>();
  for (const name of names) {
    if (name.endsWith(".md")) pages.set(name.slice(0, -3), read(DOCS, name));
    else if (/\.(png|svg)$/.test(name)) built.set(name, readFileSync(join(DOCS, name)));
  }
  for (const name of pages.keys()) built.set(`${name}.html`, page(name, pages));
  return built.set("manual.css", STYLES.map((name) => read(ROOT, "web/src/styles", name)).join(""));
}

export function manual(): Plugin {
  return {
    name: "manual",
    generateBundle() {
      for (const [name, source] of files()) {
        this.emitFile({ type: "asset", fileName: `manual/${name}`, source });
      }
    },
  };
}
