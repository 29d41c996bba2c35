limits:
  - name: service
    adaptive: {}
