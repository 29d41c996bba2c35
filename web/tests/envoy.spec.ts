/** The same requests through the page and through real Envoy. */

import { once } from "node:events";
import { createServer as createHttp1 } from "node:http";
import { createServer as createHttp2 } from "node:http2";
import { type AddressInfo, connect, createServer } from "node:net";
import { expect, openOwn, test } from "./fixtures";
import { envoyPath, folderWith, serving } from "./programs";

/** Nothing refills during the test. Each limit's `r` tells which caller it took a request for. */
const limit = (name: string, burst: number, fields: string) =>
  `  - { name: ${name}, ${fields}, token_bucket: { rate: 1/h, burst: ${burst} }, spread: 0s }`;

const POLICY = `exempt: { path: /healthz }
keys:
  key: { header: x-api-key }
  auth: { header: authorization }
  agent: { attribute: request.useragent }
  target: { attribute: request.path }
  page: { attribute: request.url_path }
  language: { attribute: 'request.headers["accept-language"]' }
  scheme: { header: x-forwarded-proto }
  user: { query: user }
  session: { cookie: session }
costs:
  units: { estimate: 2, response_header: x-units, learn: false }
  tokens: { estimate: 1, response_json: [usage.total], learn: false }
limits:
${[
  ...[
    "key",
    "auth",
    "agent",
    "target",
    "page",
    "language",
    "user",
    "session",
    "host",
    "method",
  ].map((key) => limit(key, 200, `per: [${key}]`)),
  limit("plain", 200, "match: { keys: { scheme: http } }"),
  limit("admin", 4, "match: { host: admin.example.com }"),
  limit("scarce", 3, "match: { prefix: /scarce }"),
  limit("busy", 1, "match: { path: /busy }, status: 503"),
  limit("trial", 1, "match: { method: PUT }, shadow: true"),
  limit("failures", 200, "count: { status: [401] }"),
  limit("units", 5000, "cost: units"),
  limit("tokens", 5000, "cost: tokens"),
].join("\n")}
`;

const METHODS = ["GET", "HEAD", "POST", "PUT", "GET", "DELETE", "OPTIONS"];
const PATHS = [
  ...["/orders", "//healthz", "/healthz", "/a/../healthz", "/scarce/1", "//scarce//2", "/busy"],
  ...[
    "/a/b",
    "/a//b",
    "/a\\b",
    "/%61/./b",
    "/a/c/%2e%2E/b",
    "/a%2Fb",
    "/a?user=1",
    "/{a}",
    "/%7Ba%7D",
  ],
  ...["/a?user=1&user=2", "/a//../b", "/a#b", "/a b", "/orders/", "/%73carce", "/a%00"],
];
const HEADERS = [
  [],
  ["x-api-key:abc"],
  ["X-Api-Key:   abc  ", "accept-language: en", "accept-language: de"],
  ["x-api-key: abc", "x-api-key: def"],
  ["authorization: a", "Authorization: b"],
  ["authorization: a,b", "accept-language: en,de"],
  ["Host: admin.example.com"],
  ["host: ADMIN.example.com:8443", "x-forwarded-proto: https"],
  ["user-agent: curl/8"],
  ["User-Agent: a", "user-agent: b", "cookie: session=1"],
  ["content-type: application/grpc"],
  ["content-type: application/grpc+proto", "x-api-key: 1", "x-api-key: 2"],
  ["content-type: application/grpc-web"],
  ["connection: x-api-key", "x-api-key: abc"],
  ["cookie: a=1", "cookie: session=1"],
  ["content-type: application/grpc", "host: admin.example.com"],
  ["user-agent: a,b", "x-api-key:"],
];
const REPLIES = [
  { status: 200, headers: [], body: "hello" },
  { status: 200, headers: ["x-units: 9", "Server: mine"], body: "" },
  { status: 200, headers: ["content-type: application/json"], body: '{"usage":{"total":40}}' },
  { status: 401, headers: ["vary: a", "vary: b"], body: "no" },
  { status: 204, headers: [], body: "" },
];

const calls = Array.from({ length: 100 }, (_, index) => {
  const pick = <T>(list: T[]) => list[index % list.length];
  return { method: pick(METHODS), path: pick(PATHS), headers: pick(HEADERS), reply: pick(REPLIES) };
});

/** They tell a time, or concern the connection. The page leaves them out. */
const UNSHOWN = ["date", "x-envoy-upstream-service-time", "connection", "transfer-encoding"];

/** The two ran seconds apart, so a wait is compared in whole ten minutes. */
function comparable(message: string) {
  const rounded = message.replace(
    /(;t=|after: |Retry in |(-ms: ))(\d+)/g,
    (_, before, ms, wait) => {
      return before + Math.round(wait / (ms ? 600_000 : 600));
    },
  );
  const [head, ...body] = rounded.replaceAll("\r\n", "\n").split("\n\n");
  const [first, ...headers] = head.trim().split("\n");
  return {
    status: /\d{3}/.exec(first)[0],
    headers: headers.filter((line) => !UNSHOWN.includes(line.split(":")[0])).toSorted(),
    body: body.join("\n\n"),
  };
}

/** Envoy sends gRPC over HTTP/2, and the rest over HTTP/1.1. */
async function startUpstream(reply: () => (typeof REPLIES)[number]) {
  const answer = (_, response) => {
    const { status, headers, body } = reply();
    response.sendDate = false;
    for (const header of headers) response.appendHeader(...header.split(": "));
    if (status !== 204) response.setHeader("content-length", body.length);
    response.writeHead(status).end(body);
  };
  const [http1, http2] = [createHttp1(answer), createHttp2(answer)];
  const server = createServer((socket) => {
    socket.on("error", () => {});
    socket.once("readable", () => {
      const first = socket.read() ?? Buffer.alloc(0);
      socket.unshift(first);
      (first.toString().startsWith("PRI") ? http2 : http1).emit("connection", socket);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

async function send(url: string, { method, path, headers }: (typeof calls)[number]) {
  const host = headers.some((line) => /^host:/i.test(line)) ? [] : ["host: api.example.com"];
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  socket.write(
    [`${method} ${path} HTTP/1.1`, ...host, ...headers, "connection: close", "", ""].join("\r\n"),
  );
  return Buffer.concat(await socket.toArray()).toString();
}

test("100 varied requests get the reply that Envoy gives", async ({ page }) => {
  const real: string[] = [];
  const upstream = await startUpstream(() => calls[real.length].reply);
  const { port } = upstream.address() as AddressInfo;
  const flags = "--listen 0 --admin 0 --report 0 --workers 1".split(" ");
  const args = [
    "run",
    "policy",
    "--upstream",
    `127.0.0.1:${port}`,
    "--envoy",
    envoyPath(),
    ...flags,
  ];
  await serving(folderWith({ policy: POLICY }), args, async (url) => {
    for (const call of calls) real.push(await send(url, call));
  });
  upstream.close();

  const request = { ip: "127.0.0.1", milliseconds: "0", body: " " };
  await openOwn(page, { policyA: POLICY, request }, "try");
  const forms = calls.map(({ method, path, headers, reply }) => ({
    Method: method,
    Path: path,
    "Request headers": headers.join("\n"),
    "Service answers": String(reply.status),
    "Reply headers": reply.headers.join("\n"),
    "Reply body": reply.body,
  }));
  // In the page, since six hundred round trips would take most of a minute.
  const shown = await page.evaluate(async (forms) => {
    const rendered = () => new Promise((done) => setTimeout(done));
    const labels = [...document.querySelectorAll<HTMLLabelElement>(".composer label")];
    const replies: string[] = [];
    for (const form of forms) {
      for (const [name, value] of Object.entries(form)) {
        const control = labels.find((label) => label.textContent.startsWith(name)).control;
        Object.assign(control, { value }).dispatchEvent(new Event("input"));
      }
      await rendered();
      document.querySelector<HTMLElement>(".composer [type=submit]").click();
      const pane = () => document.querySelector(".verdicts .pane");
      while (!pane()?.textContent.startsWith(`Request ${replies.length + 1}.`)) await rendered();
      replies.push(pane().querySelector(".reply").textContent);
    }
    return replies;
  }, forms);

  for (const [index, call] of calls.entries()) {
    expect(comparable(shown[index]), JSON.stringify(call)).toEqual(comparable(real[index]));
  }
  const statuses = new Set(real.map((reply) => comparable(reply).status));
  expect([...statuses].toSorted()).toEqual(["200", "204", "400", "401", "429", "503"]);
  expect(real.filter((reply) => reply.includes("grpc-message")).length).toBeGreaterThan(4);
});
