-- Every operation of the Redis store, so that each is atomic. ARGV: its name, then its arguments.
--
--   PREFIX log:KEY   a list: the birth, then the records
--   PREFIX used      each live key, scored by its last use on the store's own clock
--   PREFIX expired   each remembered key, scored by when it expired
local prefix = KEYS[1]
local used, expired = prefix .. 'used', prefix .. 'expired'
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local operations = {}

local function log(key) return prefix .. 'log:' .. key end

function operations.create(most, key_count)
  local new = {}
  for i = 4, 3 + key_count do
    if redis.call('EXISTS', log(ARGV[i])) == 0 then new[#new + 1] = ARGV[i] end
  end
  if #new > 0 and redis.call('ZCARD', used) + #new > tonumber(most) then return false end
  for _, key in ipairs(new) do
    for i = 4 + key_count, #ARGV do redis.call('RPUSH', log(key), ARGV[i]) end
    redis.call('ZADD', used, now, key)
    redis.call('ZREM', expired, key)
  end
  return new
end

function operations.append(key, birth, number)
  if redis.call('LINDEX', log(key), 0) ~= birth then return 0 end
  if redis.call('LLEN', log(key)) ~= number + 1 then return 0 end
  redis.call('RPUSH', log(key), ARGV[5])
  redis.call('ZADD', used, now, key)
  return 1
end

function operations.read(key, start)
  local birth = redis.call('LINDEX', log(key), 0)
  return birth and {birth, redis.call('LRANGE', log(key), start + 1, -1)}
end

function operations.delete(key)
  redis.call('DEL', log(key))
  redis.call('ZREM', used, key)
  redis.call('ZREM', expired, key)
end

function operations.expire(idle_seconds, at_once, remembered)
  -- First a removal: after one write, a script may go on although memory is full.
  redis.call('ZREMRANGEBYRANK', expired, 0, -remembered - 1)
  for i = 5, #ARGV do redis.call('ZADD', used, 'XX', now, ARGV[i]) end
  local idle = redis.call('ZRANGEBYSCORE', used, '-inf', now - idle_seconds, 'LIMIT', 0, at_once)
  for _, key in ipairs(idle) do
    operations.delete(key)
    redis.call('ZADD', expired, now, key)
  end
  return idle
end

function operations.has_expired(key) return redis.call('ZSCORE', expired, key) end

function operations.count() return redis.call('ZCARD', used) end

return operations[ARGV[1]](ARGV[2], ARGV[3], ARGV[4])
