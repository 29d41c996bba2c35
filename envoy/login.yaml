# Stops password guessing, against one account or from one address.
#
#   weir run envoy/login.yaml --upstream 127.0.0.1:8080
#
# Behind a load balancer, add --trusted-hops 1, or all callers have its address. With
# --store FILE, lock-outs outlast a restart, and this lifts one:
#
#   weir reset envoy/login.yaml user=ann --limit login
name: login

keys:
  # Name the field that your service reads: logins that lack it all count as one user.
  user: { json: username, form: username, lowercase: true }

limits:
  # However many addresses a guesser has, and however many guesses it sends at once.
  #
  # A stranger can lock a user out by failing five times in that user's name. That
  # lasts an hour at most, and then takes five more failures. It stops only new logins,
  # not sessions or a password reset, and `failures` lets one address do it to four users
  # in 15 minutes. Nothing stops a stranger who keeps at one user: `weir top` shows that,
  # and a user who is known in another way, as by a device's cookie, can be given an
  # override.
  - name: login
    match: &login { method: POST, path: /login }
    per: [user]
    lockout: { after: 5, window: 15m, for: [1m, 15m, 1h], failure: [401, 403], success: 2xx }

  # One address must not try a common password on every account. A success is refunded but
  # clears nothing, since a guesser may have an account of its own.
  - name: failures
    match: *login
    per: [ip] # For IPv6, the caller's /64.
    count: { status: [401, 403] }
    sliding_window: { limit: 20, window: 15m }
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
