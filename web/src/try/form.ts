/** The request to send, and the reply that the service would give, as the user types them. */

import { computed } from "@preact/signals";
import { type CallForm, check_call } from "../../pkg/weir_web";
import { messageOf } from "../ui/format";
import type { RequestDraft } from "../workspace/model";
import { choose, field } from "../workspace/store";

export type Field = keyof RequestDraft;

const MAX_TRIED = 12;

export const request = field("request");
export const tried = field("tried");

export const draft = computed<{ call?: CallForm; error?: string }>(() => {
  try {
    check_call(request.value);
    return { call: request.value };
  } catch (error) {
    return { error: messageOf(error) };
  }
});

export function rememberRequest() {
  const sent = JSON.stringify(request.value);
  if (tried.value.some((earlier) => JSON.stringify(earlier) === sent)) return;
  choose({ tried: [request.value, ...tried.value].slice(0, MAX_TRIED) });
}
