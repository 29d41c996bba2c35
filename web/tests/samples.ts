export const bucket = (rate: number) => `limits:
  - name: gate
    token_bucket: { rate: ${rate}/s, burst: 1 }
`;

/** 1,000 requests, evenly spaced, from callers who do not retry. */
export const steady = (name = "shoppers", duration = "10s") => `duration: ${duration}
callers:
  - name: ${JSON.stringify(name)}
    arrivals: { steady: 100/s }
upstream:
  service: 1ms
`;

export const MARKUP = "<img src=x onerror=alert(1)>";

export const perMinute = (limit: number, key = "ip") => `limits:
  - name: minute
    per: [${key}]
    fixed_window: { limit: ${limit}, window: 1m }
`;

const visits = (ip: string, count: number) =>
  Array.from({ length: count }, (_, index) => {
    return `${ip} - - [01/Mar/2026:10:00:${10 + index} +0000] "GET / HTTP/1.1" 200 512 "-" "curl"\n`;
  }).join("");

/** Within one minute, one caller sends 30 requests and another 5. */
export const accessLog = visits("192.0.2.1", 30) + visits("192.0.2.2", 5);

/** Too long a run for any test to see its end. */
export const endless = steady("crowd", "30d").replace("100/s", "100000/s");
