# Slows down password guessing, and leaves people who know their password alone.
#
#   weir run envoy/login.yaml --upstream 127.0.0.1:8080
#
# Behind a load balancer, add --trusted-hops 1, or all callers have its address.
name: login

limits:
  # An attempt is reserved on entry and refunded unless it fails, so guesses sent in
  # parallel get no further than guesses sent in turn.
  - name: failures
    match: &login { method: POST, path: /login }
    per: [ip] # For IPv6, the caller's /64.
    count: { status: [401, 403] }
    sliding_window: { limit: 5, window: 15m }
    headers: none # Do not tell a guesser how many tries are left.

  # Each of these sends an email, whatever the reply.
  - name: resets
    match: { method: POST, path: /password-reset }
    per: [ip]
    sliding_window: { limit: 3, window: 1h }
    headers: none

  # Hashing a password is slow on purpose. A guesser with many addresses must not be
  # able to spend all of the service's CPU on it.
  - name: hashing
    match: *login
    concurrency: { limit: 16 }
    queue: { wait: 2s, size: 200, fair: ip }
