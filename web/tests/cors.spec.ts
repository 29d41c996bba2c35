/** A page of another origin reads Weir's refusals, through real Envoy. */

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, test } from "@playwright/test";
import { envoyPath, folderWith, serving } from "./programs";

test("a page reads Retry-After from a cross-origin 429", async ({ page }) => {
  const service = createServer(({ headers }, response) => {
    const cors = headers.origin ? { "access-control-allow-origin": headers.origin } : {};
    response.writeHead(200, { "content-type": "text/html", ...cors }).end();
  });
  await once(service.listen(0, "127.0.0.1"), "listening");
  const { port } = service.address() as AddressInfo;
  const policy = `cors: { origins: "http://localhost:${port}" }
limits: [{ name: ip, per: [ip], token_bucket: { rate: 1/h, burst: 1 } }]`;
  const flags = `--upstream 127.0.0.1:${port} --listen 0 --admin 0 --report 0 --workers 1`;
  const args = ["run", "policy", "--envoy", envoyPath(), ...flags.split(" ")];

  await serving(folderWith({ policy }), args, async (url) => {
    const read = (options: RequestInit) =>
      page.evaluate(
        async ({ url, options }) => {
          const reply = await fetch(url, options);
          const [quota, wait] = ["ratelimit", "retry-after"].map((name) => reply.headers.get(name));
          return { status: reply.status, quota, wait: Number(wait), body: await reply.text() };
        },
        { url, options },
      );
    await page.goto(`http://localhost:${port}`);
    expect(await read({})).toMatchObject({ status: 200, quota: expect.stringContaining("r=0") });
    // The second needs a preflight, which is over the limit too.
    const signedIn = { method: "PUT", headers: { authorization: "a" }, credentials: "include" };
    for (const options of [{}, signedIn as RequestInit]) {
      const { status, wait, body } = await read(options);
      expect([status, JSON.parse(body)["violated-policies"]]).toEqual([429, ["ip"]]);
      expect(wait).toBeGreaterThan(3000);
    }
    await page.goto(`http://127.0.0.1:${port}`);
    await expect(read({})).rejects.toThrow("Failed to fetch");
  });
  service.close();
});
