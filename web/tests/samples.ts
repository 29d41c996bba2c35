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
