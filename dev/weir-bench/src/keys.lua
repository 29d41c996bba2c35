-- wrk script. Arguments: the number of keys, and the number of the first.
local keys, count, head, tail

function init(args)
  keys, count = tonumber(args[1]), tonumber(args[2])
  head, tail = wrk.format(nil, nil, { ["x-key"] = "KEY", Host = "weir.test" }):match("(.*)KEY(.*)")
end

function request()
  count = count + 1
  return string.format("%suser-%08d%s", head, count % keys, tail)
end

function done(summary)
  local errors = summary.errors
  assert(errors.connect + errors.read + errors.write + errors.timeout == 0, "connections failed")
  io.write(string.format("result %d %d %d\n", summary.requests, errors.status, summary.duration))
end
