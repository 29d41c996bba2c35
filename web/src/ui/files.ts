/** The two ways in which a user hands the page some files. */

type Take = (files: FileList) => void;

export function pickFiles(options: { accept?: string; multiple?: boolean }, take: Take) {
  const picker = Object.assign(document.createElement("input"), { type: "file", ...options });
  picker.onchange = () => picker.files?.length && take(picker.files);
  picker.click();
}

/**
 * Anywhere on the page, since a file dropped beside a target would replace the page. It lasts until
 * the function that it returns is called.
 */
export function acceptDrops(take: Take) {
  const onDrag = (event: DragEvent) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.type === "drop" && event.dataTransfer.files.length) take(event.dataTransfer.files);
  };
  const listening = new AbortController();
  for (const type of ["dragover", "drop"] as const) {
    addEventListener(type, onDrag, { capture: true, signal: listening.signal });
  }
  return () => listening.abort();
}
