import { useState } from "preact/hooks";
import { example } from "../rehearse/subject";
import { messageOf } from "../ui/format";
import { Icon } from "../ui/Icon";
import { encodeLink } from "../workspace/link";
import { parcel } from "./route";

export function ShareButton() {
  const [link, setLink] = useState("");
  const [note, setNote] = useState("");

  const share = async () => {
    setLink("");
    try {
      const url = new URL(await encodeLink(parcel()), location.href).href;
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
        <Icon name="link" /> <span class="wide-only">Share</span>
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
        <small>
          {example.value
            ? "The link holds this example as it is set, and none of your workspace."
            : "The link itself holds the whole workspace, with any keys in the requests that you tried. It never holds a log."}
        </small>
      </div>
    </>
  );
}
