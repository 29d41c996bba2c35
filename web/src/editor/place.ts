export interface Place {
  /** The fields that lead here, from the top of the document. Lists add nothing. */
  path: string[];
  expects: "field" | "value";
}

/** An open field at its column, or an open bracket. */
type Open = { field: string; column: number } | { bracket: string };

/** A comment, a quoted string, a field (captured), or the punctuation of a flow collection. */
export const TOKEN = /(?:^|\s)#.*|"[^"]*"|'[^']*'|(?<![\w.-])([\w.-]+):(?=\s|$)|[{}[\],]/g;

/**
 * Where the end of `text` is in a YAML document, or null inside a comment. It goes by indentation
 * and brackets, because a syntax tree misplaces a half-typed field.
 */
export function placeAtEnd(text: string): Place | null {
  const open: Open[] = [];
  const innermostBracket = () => open.findLastIndex((entry) => "bracket" in entry);
  const closeFields = (from: number) => {
    for (let top = open.at(-1); top && "field" in top && top.column >= from; top = open.at(-1)) {
      open.pop();
    }
  };
  const lines = text.split("\n");
  let afterField = false;
  for (const [number, line] of lines.entries()) {
    const isLast = number === lines.length - 1;
    if (!isLast && /^\s*(#|$)/.test(line)) continue;
    afterField = false;
    if (innermostBracket() < 0) closeFields(/^\s*(?:- +)*/.exec(line)?.[0].length ?? 0);
    for (const { 0: token, 1: field, index: column } of line.matchAll(TOKEN)) {
      afterField = field !== undefined;
      if (field) open.push({ field, column });
      else if (token === "{" || token === "[") open.push({ bracket: token });
      else if (token === "}" || token === "]") open.length = Math.max(innermostBracket(), 0);
      else if (token === "," && innermostBracket() >= 0) closeFields(0);
      else if (isLast && token.trimStart().startsWith("#")) return null;
    }
  }
  const top = open.at(-1);
  const inList = top !== undefined && "bracket" in top && top.bracket === "[";
  return {
    path: open.flatMap((entry) => ("field" in entry ? [entry.field] : [])),
    expects: afterField || inList ? "value" : "field",
  };
}
