-- Goes before each of the other scripts. docs/budgets.md gives the stored format.
-- A window is its total, then its buckets, oldest first. Times are microseconds.
local TOTAL, BUCKET = '>d', '>ddd' -- a bucket is: opened, last charged, tokens
local TOTAL_SIZE, BUCKET_SIZE, BUCKETS = 8, 24, 60

local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]

local function doubles(packed)
  return {struct.unpack('>' .. string.rep('d', #packed / 8), packed)}
end

local arguments = doubles(ARGV[1]) -- one string costs a client less to send than many numbers

local function milliseconds(span)
  return string.format('%d', math.ceil(span / 1000))
end

-- The window at `key`, less what has aged out.
local function load(key, per)
  local stored = redis.call('GET', key) or struct.pack(TOTAL, 0)
  local first = TOTAL_SIZE + 1
  while first < #stored and select(2, struct.unpack(BUCKET, stored, first)) + per <= now do
    first = first + BUCKET_SIZE
  end
  local buckets, used = stored:sub(first), struct.unpack(TOTAL, stored)
  if first > TOTAL_SIZE + 1 then -- adding up afresh lets no rounding outlive a huge charge
    used = 0
    for at = 1, #buckets, BUCKET_SIZE do
      used = used + select(3, struct.unpack(BUCKET, buckets, at))
    end
  end
  return {key = key, per = per, used = used, buckets = buckets}
end

local function save(window)
  local _, charged = struct.unpack(BUCKET, window.buckets, #window.buckets - BUCKET_SIZE + 1)
  local value = struct.pack(TOTAL, window.used) .. window.buckets
  redis.call('SET', window.key, value, 'PX', milliseconds(charged + window.per - now))
end

-- Returns when the bucket that took the charge was opened, which identifies it.
local function charge(window, tokens)
  local buckets, opened, charged, held = window.buckets, now, now, 0
  if #buckets > 0 then
    local newest = buckets:sub(-BUCKET_SIZE)
    if now < struct.unpack(BUCKET, newest) + window.per / BUCKETS then
      opened, charged, held = struct.unpack(BUCKET, newest)
      buckets = buckets:sub(1, -BUCKET_SIZE - 1)
    end
  end
  window.buckets = buckets .. struct.pack(BUCKET, opened, math.max(charged, now), held + tokens)
  window.used = window.used + tokens
  save(window)
  return opened
end

-- A receipt is the last step taken on a lane; a reservation's goes on with its tokens and buckets.
local function read_receipt(key)
  return doubles(redis.call('GET', key) or struct.pack('>d', 0))
end

local function write_receipt(key, numbers, lifetime)
  local value = struct.pack('>' .. string.rep('d', #numbers), unpack(numbers))
  redis.call('SET', key, value, 'PX', milliseconds(lifetime))
end

-- Replies are 64-bit integers.
local function reported(tokens)
  return math.min(tokens, 2 ^ 53)
end
