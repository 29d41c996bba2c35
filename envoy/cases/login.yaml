# weir test envoy/login.yaml envoy/cases/login.yaml
cases:
  - name: each lock-out is longer, however many addresses guess
    steps:
      - &guesses
        request: &ann { method: POST, path: /login, ip: 192.0.2.$n, body: { username: ann } }
        response: 401
        times: 6
        expect: { admitted: 5, refused_by: login, retry_after: 1m }
      - wait: 1m
      - { <<: *guesses, expect: { admitted: 5, retry_after: 15m } }
      - wait: 15m
      - { <<: *guesses, expect: { admitted: 5, retry_after: 1h } }

  - name: a lock-out holds for every spelling of the name, and for nobody else
    steps:
      - *guesses
      - request: { <<: *ann, body: username=ANN }
        expect: { status: 429, reason: too_many_failures, headers: { ratelimit: "" } }
      - request: { <<: *ann, body: '{"username": "bob", "username": "ann"}' }
        expect: 400
      - request: { <<: *ann, body: { username: bob } }

  - name: guesses in parallel get no further
    steps:
      - request: *ann
        response: { status: 401, after: 200ms }
        times: 50
        expect: { admitted: 5 }

  - name: the right password clears the count
    steps:
      - { request: *ann, response: 401, times: 4 }
      - { request: *ann, expect: { remaining: { login: 5 } } }

  - name: one address cannot try every account
    steps:
      - request: { method: POST, path: /login, body: { username: user-$n } }
        response: 401
        times: 21
        expect: { admitted: 20, refused_by: failures, retry_after: 15m }

  - name: an address gets three password resets an hour
    steps:
      - { request: POST /password-reset, times: 4, expect: { admitted: 3, retry_after: 1h } }
