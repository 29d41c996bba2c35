import type { Reply } from "../../pkg/weir_web";

/** A reply as it goes on the wire. */
export function ReplyText({ reply }: { reply: Reply }) {
  return (
    <pre class="reply">
      <b>HTTP {reply.status}</b>
      {reply.headers.map(([name, value]) => (
        <>
          {"\n"}
          <span class="reply-name">{name}:</span> {value}
        </>
      ))}
      {reply.body && `\n\n${reply.body}`}
    </pre>
  );
}
