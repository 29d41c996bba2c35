/** Each real client is given the replies that its model got, and must make the same attempts. */

import { spawn } from "node:child_process";
import { once, setMaxListeners } from "node:events";
import { readFileSync } from "node:fs";
import { createServer as createHttp1 } from "node:http";
import { createServer as createHttp2 } from "node:http2";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, test } from "@playwright/test";
import { Agent, RetryAgent, request } from "undici";
import { envoyPath, folderWith, simulate, stop, tool } from "./programs";

/** Enough simulated callers to show the range of a random wait. */
const SAMPLE = 100;
/** In seconds. A longer wait is not sat out: the real client need only be waiting still. */
const LONGEST_WAIT = 20;
/** How far a real wait may be from the modelled ones, since a busy machine notices late. */
const [EARLY, LATE] = [0.5, 2];

/** A first request takes what little there is, so that all the others are turned away. */
const refuse = (status: number, kind: string) =>
  `limits: [{ name: a, status: ${status}, ${kind}, spread: 0s }]`;
const SITUATIONS = {
  "Weir's 429": { policy: refuse(429, "token_bucket: { rate: 1/s, burst: 1 }") },
  "Weir's 503": { policy: refuse(503, "token_bucket: { rate: 1/s, burst: 1 }") },
  "a 429 with a time": { upstream: "limit: { rate: 1/s, burst: 1 }" },
  "a 429 with a long time": { upstream: "limit: { rate: 1/150s, burst: 1 }" },
  "a bare 429": { upstream: "limit: { rate: 1/h, burst: 1, retry_after: false }" },
  "a bare 503": { upstream: "pool: 1, queue: 0, service: 1h" },
};

/** The gaps between attempts, in seconds, of each caller that was never served. */
async function modelled(client: string, method: string, { policy = "limits: []", upstream = "" }) {
  const scenario = `{ duration: 20m, upstream: { ${upstream} }, callers: [{ name: a, retry: ${client},
    arrivals: { burst: { size: ${SAMPLE} } }, request: { method: ${method} } }] }`;
  const { journeys } = await simulate(policy, scenario, "--journeys", String(SAMPLE));
  const unserved = journeys.filter(({ gave_up_at }) => gave_up_at !== null);
  const gaps: number[][] = unserved.map(({ attempts }) =>
    attempts.slice(1).map(({ sent_at }, before) => sent_at - attempts[before].sent_at),
  );
  return { gaps, replies: unserved[0].attempts.map(({ reply }) => reply) };
}

async function recordingServer(replies, isGrpc: boolean) {
  const times: number[] = [];
  const answer = (_, response) => {
    const { status, headers, body } = replies[times.length] ?? replies.at(-1);
    times.push(performance.now() / 1000);
    const fields = Object.fromEntries(headers);
    if (!isGrpc) return response.writeHead(status, fields).end(body);
    // A gRPC service would state its time as a pushback.
    const seconds = fields["retry-after"];
    const stated = seconds && { "grpc-retry-pushback-ms": seconds * 1000 };
    const head = { "grpc-status": status === 429 ? 8 : 14, ...stated, ...fields };
    const grpc = { ":status": 200, ...head, "content-type": "application/grpc" };
    response.stream.respond(grpc, { endStream: true });
  };
  const server = isGrpc ? createHttp2(answer) : createHttp1(answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { times, server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

interface Call {
  method: string;
  url: string;
  hasEnded: boolean;
}

type Client = (calls: Call[], signal: AbortSignal) => unknown;

function start(signal: AbortSignal, program: string, args: string[]) {
  return spawn(program, args, { signal, env: { PATH: process.env.PATH } }).on("error", () => {});
}

/** One process for each call. */
const program =
  (name: () => string, ...flags: string[]): Client =>
  (calls, signal) => {
    for (const call of calls) {
      const child = start(signal, name(), [...flags, call.method, call.url]);
      child.on("exit", () => (call.hasEnded = true));
    }
  };

/** One process for all the calls. It prints each as it ends. */
const python =
  (name: string): Client =>
  (calls, signal) => {
    const lines = calls.map(({ method, url }) => `${method} ${url}`);
    const args = ["-u", "tests/clients/with_python.py", name, ...lines];
    const { stdout } = start(signal, tool("venv/bin/python"), args);
    createInterface({ input: stdout }).on(
      "line",
      (line) => (calls[lines.indexOf(line)].hasEnded = true),
    );
  };

/** An Envoy that retries 429 and 5xx once, with a route to each call's server. */
async function throughEnvoy(calls: Call[], signal: AbortSignal) {
  const address = (port) => ({
    socket_address: { address: "127.0.0.1", port_value: Number(port) },
  });
  const typed = (name, fields) => ({
    "@type": `type.googleapis.com/envoy.extensions.filters.${name}`,
    ...fields,
  });
  const ports = calls.map(({ url }) => new URL(url).port);
  const retry_policy = { retry_on: "5xx,retriable-status-codes", retriable_status_codes: [429] };
  const route = { match: { prefix: "/" }, route: { cluster_header: "x-port", retry_policy } };
  const manager = typed("network.http_connection_manager.v3.HttpConnectionManager", {
    stat_prefix: "client",
    route_config: { virtual_hosts: [{ name: "all", domains: ["*"], routes: [route] }] },
    http_filters: [{ name: "router", typed_config: typed("http.router.v3.Router", {}) }],
  });
  const filter_chains = [{ filters: [{ name: "http", typed_config: manager }] }];
  const clusters = ports.map((name) => {
    const endpoints = [{ lb_endpoints: [{ endpoint: { address: address(name) } }] }];
    return { name, load_assignment: { cluster_name: name, endpoints } };
  });
  const static_resources = { listeners: [{ address: address(0), filter_chains }], clusters };
  const cwd = folderWith({
    "e.json": JSON.stringify({ admin: { address: address(0) }, static_resources }),
  });
  const flags = "-c e.json --concurrency 1 --disable-hot-restart --admin-address-path admin";
  const envoy = spawn(envoyPath(), flags.split(" "), { cwd, stdio: "ignore" });
  signal.addEventListener("abort", () => stop(envoy));
  await expect(async () => {
    const admin = readFileSync(join(cwd, "admin"), "utf8");
    expect((await fetch(`http://${admin}/ready`)).ok).toBe(true);
  }).toPass();
  const listeners = await fetch(`http://${readFileSync(join(cwd, "admin"), "utf8")}/listeners`);
  const listener = (await listeners.text()).trim().split("::")[1];
  for (const [index, { method }] of calls.entries()) {
    await fetch(`http://${listener}/`, { method, headers: { "x-port": ports[index] } });
    calls[index].hasEnded = true;
  }
}

const CLIENTS: Record<string, Client> = {
  ...Object.fromEntries(
    ["urllib3", "openai", "anthropic", "botocore", "grpc"].map((name) => [name, python(name)]),
  ),
  curl: program(() => "curl", "--silent", "--retry", "3", "--request"),
  "go-retryablehttp": program(() => tool("bin/with_go")),
  undici(calls, signal) {
    for (const call of calls) {
      const options = { method: call.method, dispatcher: new RetryAgent(new Agent()), signal };
      request(call.url, options).catch(() => (call.hasEnded = true));
    }
  },
  envoy: throughEnvoy,
};

async function compare(name: string, client: Client) {
  const cases = [];
  for (const method of name === "grpc" ? ["POST"] : ["GET", "POST"]) {
    for (const [situation, setting] of Object.entries(SITUATIONS)) {
      const { gaps, replies } = await modelled(name, method, setting);
      const server = await recordingServer(replies, name === "grpc");
      const waitsLong = gaps[0].some((gap) => gap > LONGEST_WAIT);
      const label = `${name}, ${method}, ${situation}`;
      cases.push({ label, method, gaps, waitsLong, hasEnded: false, ...server });
    }
  }
  const running = new AbortController();
  setMaxListeners(cases.length, running.signal);
  try {
    await client(cases, running.signal);
    const isSettled = (it) => (it.waitsLong ? it.times.length > 0 : it.hasEnded);
    const unsettled = () => cases.filter((it) => !isSettled(it)).map(({ label }) => label);
    await expect.poll(unsettled, { timeout: 90_000 }).toEqual([]);
    for (const { label, gaps, times, waitsLong, hasEnded } of cases) {
      const expected = [!waitsLong, waitsLong ? 1 : gaps[0].length + 1];
      expect.soft([hasEnded, times.length], label).toEqual(expected);
      for (const [index, time] of times.slice(1).entries()) {
        const [gap, range] = [time - times[index], gaps.map((own) => own[index])];
        expect.soft(gap, label).toBeGreaterThan(Math.min(...range) - EARLY);
        expect.soft(gap, label).toBeLessThan(Math.max(...range) + LATE);
      }
    }
  } finally {
    running.abort();
    for (const { server } of cases) server.close();
  }
}

// They spend their time asleep, so they run side by side.
test("each client's model makes the attempts that the real one does", async () => {
  await Promise.all(Object.entries(CLIENTS).map(([name, client]) => compare(name, client)));
});
