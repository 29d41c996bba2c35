/** The request to send, and the reply that the service would give, as the user types them. */

import { computed, signal } from "@preact/signals";
import { type Call, check_call } from "../../pkg/weir_web";
import { messageOf } from "../ui/format";

export const form = signal({
  method: "GET",
  path: "/orders",
  ip: "192.0.2.1",
  host: "api.example.com",
  route: "",
  peer: "",
  headers: "",
  claims: "",
  attributes: "",
  status: "200",
  milliseconds: "400",
  replyHeaders: "",
  body: "",
});

export type Field = keyof typeof form.value;

function pairs(text: string, what: string): [string, string][] {
  const lines = text.split("\n").filter((line) => line.trim());
  return lines.map((line) => {
    const [, name, value = ""] = /^\s*(\S+?):(?:\s+(.*))?$/.exec(line) ?? [];
    if (!name) throw new Error(`Write each ${what} as “name: value”, not “${line}”.`);
    return [name, value.trim()];
  });
}

function headers(text: string): [string, string][] {
  return pairs(text, "header").map(([name, value]) => [name.toLowerCase(), value]);
}

function whole(text: string, what: string, min: number, max: number): number {
  const value = /^\d+$/.test(text.trim()) ? Number(text) : Number.NaN;
  if (value >= min && value <= max) return value;
  throw new Error(`The ${what} must be a whole number from ${min} to ${max}.`);
}

function read(fields: typeof form.value): Call {
  const { method, host, path, ip, route, peer } = fields;
  if (!path.startsWith("/")) throw new Error("The path must start with /.");
  return {
    request: {
      method,
      host,
      path,
      ip: ip.trim(),
      route: route || undefined,
      peer: peer || undefined,
      headers: headers(fields.headers),
      claims: pairs(fields.claims, "claim"),
      attributes: pairs(fields.attributes, "attribute"),
    },
    response: {
      status: whole(fields.status, "status", 200, 599),
      headers: headers(fields.replyHeaders),
    },
    body: fields.body,
    takes: whole(fields.milliseconds, "reply time", 0, 600_000) / 1000,
  };
}

export const draft = computed<{ call?: Call; error?: string }>(() => {
  try {
    const call = read(form.value);
    check_call(call);
    return { call };
  } catch (error) {
    return { error: messageOf(error) };
  }
});
