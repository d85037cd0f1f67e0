-- Every operation of the Redis store, so that each is atomic. ARGV: its name, then its arguments.
--
--   PREFIX log:KEY     a list: a header, then the log's own records
--   PREFIX shared:ID   such a list, frozen by a fork
--   PREFIX holders     for each ID, how many lists have it as their parent
--   PREFIX used        each live key, scored by its last use
--   PREFIX expired     each remembered key, scored by when it expired
--   PREFIX clock       `seen`, when a server last called, and `downtime`, the sum of all gaps
--
-- Times are on the store's own clock, which stands still while no server is up.
--
-- A header is `GENERATION`, or `GENERATION START ID` where the parent ID has the records before START.
--
-- When memory is full, only a script's first write can be refused. So one that must fail then
-- begins by adding something, and one that must go on begins by removing something.
local prefix = KEYS[1]
local used, expired, holders = prefix .. 'used', prefix .. 'expired', prefix .. 'holders'
local clock, time = prefix .. 'clock', redis.call('TIME')
local now = time[1] + time[2] / 1e6 - (redis.call('HGET', clock, 'downtime') or 0)
local operations = {}

local function log(key) return prefix .. 'log:' .. key end

local function shared(id) return prefix .. 'shared:' .. id end

local function header(list)
  local text = redis.call('LINDEX', list, 0)
  if not text then return nil end
  local generation, start, parent = string.match(text, '^(%S+) (%d+) (%S+)$')
  return generation or text, tonumber(start or 0), parent
end

local function length(list, start) return start + redis.call('LLEN', list) - 1 end

local function has_room(count, most) return redis.call('ZCARD', used) + count <= tonumber(most) end

local function start_log(key, ...)
  redis.call('RPUSH', log(key), ...)
  redis.call('ZADD', used, now, key)
  redis.call('ZREM', expired, key)
end

function operations.create(key, generation, record, most)
  if redis.call('EXISTS', log(key)) == 1 then return 0 end
  if not has_room(1, most) then return 'full' end
  start_log(key, generation, record)
  return 1
end

function operations.fork(key, generation, their_generation, most)
  local found, start, parent = header(log(key))
  if found ~= generation then return false end
  local new = {}
  for i = 6, #ARGV do
    if redis.call('EXISTS', log(ARGV[i])) == 0 then new[#new + 1] = ARGV[i] end
  end
  if #new == 0 then return new end
  if not has_room(#new, most) then return 'full' end
  local total = length(log(key), start)
  if start < total then
    parent = their_generation
    redis.call('HSET', holders, parent, 1)
    redis.call('RENAME', log(key), shared(parent))
    start_log(key, table.concat({generation, total, parent}, ' '))
  end
  redis.call('HINCRBY', holders, parent, #new)
  for _, fork in ipairs(new) do start_log(fork, table.concat({their_generation, total, parent}, ' ')) end
  return new
end

function operations.append()
  local added = {}
  for i = 2, #ARGV, 4 do
    local key, generation, number, record = unpack(ARGV, i, i + 3)
    local found, start = header(log(key))
    local is_next = found == generation and length(log(key), start) == tonumber(number)
    if is_next then
      redis.call('RPUSH', log(key), record)
      redis.call('ZADD', used, now, key)
    end
    added[#added + 1] = is_next and 1 or 0
  end
  return added
end

function operations.read(key, first, count)
  local list = log(key)
  local generation, start, parent = header(list)
  if not generation then return false end
  first = tonumber(first)
  local total, last, records = length(list, start), first + count - 1, {}
  while true do
    local from = math.max(first, start)
    if from <= last then
      local own = redis.call('LRANGE', list, from - start + 1, last - start + 1)
      for i, record in ipairs(own) do records[from - first + i] = record end
    end
    if start <= first then return {generation, total, records} end
    list = shared(parent)
    start, parent = select(2, header(list))
  end
end

function operations.delete(key)
  local list = log(key)
  while list do
    local _, _, parent = header(list)
    redis.call('UNLINK', list)
    list = nil
    if parent and redis.call('HINCRBY', holders, parent, -1) == 0 then
      redis.call('HDEL', holders, parent)
      list = shared(parent)
    end
  end
  redis.call('ZREM', used, key)
  redis.call('ZREM', expired, key)
end

function operations.touch()
  for i = 2, #ARGV do
    if redis.call('ZREM', used, ARGV[i]) == 1 then redis.call('ZADD', used, now, ARGV[i]) end
  end
end

function operations.expire(idle_seconds, at_once, remembered)
  redis.call('ZREMRANGEBYRANK', expired, 0, -remembered - 1)
  local idle = redis.call('ZRANGEBYSCORE', used, '-inf', now - idle_seconds, 'LIMIT', 0, at_once)
  for _, key in ipairs(idle) do
    operations.delete(key)
    redis.call('ZADD', expired, now, key)
  end
  return idle
end

function operations.keep_time(between_calls)
  local last_use = redis.call('ZRANGE', used, -1, -1, 'WITHSCORES')[2]
  local seen = redis.call('HGET', clock, 'seen') or last_use or now
  local downtime = now - seen - between_calls
  redis.call('HDEL', clock, 'seen')
  if downtime > tonumber(between_calls) then
    redis.call('HINCRBYFLOAT', clock, 'downtime', downtime)
    now = now - downtime
  end
  redis.call('HSET', clock, 'seen', now)
end

function operations.has_expired(key) return redis.call('ZSCORE', expired, key) end

function operations.count() return redis.call('ZCARD', used) end

return operations[ARGV[1]](ARGV[2], ARGV[3], ARGV[4], ARGV[5])
