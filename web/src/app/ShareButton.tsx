import { useState } from "preact/hooks";
import { messageOf } from "../ui/format";
import { Icon } from "../ui/Icon";
import { encodeLink } from "./link";
import { shared } from "./route";

export function ShareButton() {
  const [link, setLink] = useState("");
  const [note, setNote] = useState("");

  const share = async () => {
    setLink("");
    try {
      const url = new URL(await encodeLink(shared()), location.href).href;
      setLink(url);
      const copied = await navigator.clipboard?.writeText(url).then(
        () => true,
        () => false,
      );
      setNote(copied ? "Copied to the clipboard." : "Copy this link.");
    } catch (error) {
      setNote(messageOf(error));
    }
  };

  return (
    <>
      <button type="button" class="button" popovertarget="share" onClick={share}>
        <Icon name="link" /> Share
      </button>
      <div id="share" class="menu" popover="auto">
        <p role="status">{note}</p>
        {link && (
          <input
            readOnly
            aria-label="Share link"
            value={link}
            onFocus={({ currentTarget }) => currentTarget.select()}
          />
        )}
        <small>The link itself holds the text in the editors. It never holds a log.</small>
      </div>
    </>
  );
}
