# Every call goes straight through.
limits: []
