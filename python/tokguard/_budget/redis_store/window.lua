-- Goes before each of the other scripts. docs/budgets.md gives the stored format.
-- A window is its total, then its open holds if it has any, then its buckets, oldest first.
-- Times are microseconds.
local pack, unpack_from, max, floor = struct.pack, struct.unpack, math.max, math.floor
local BUCKET = '>ddd' -- opened, last charged, amount
local TOTAL_SIZE, HOLDS_SIZE, BUCKET_SIZE, BUCKETS = 8, 48, 24, 60
-- Open holds are summed by the interval in which they were taken, and only this interval and the
-- last are kept. So the holds of a process that died stop looking like refunds to come.
local LONGEST_INTERVAL = 600e6

local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]
local arguments = ARGV[1] -- one string of doubles costs a client less to send than many numbers

local function set(key, value, lifetime)
  redis.call('SET', key, value, 'PX', string.format('%d', lifetime / 1000 + 1))
end

local function intervals_since(time, span)
  local interval = span < LONGEST_INTERVAL and span or LONGEST_INTERVAL
  return floor(now / interval) - floor(time / interval)
end

-- Adding up afresh lets no rounding outlive a huge charge.
local function total(buckets)
  local used = 0
  for at = 17, #buckets, BUCKET_SIZE do
    used = used + unpack_from('>d', buckets, at)
  end
  return used
end

-- The window at `key`, less what has aged out. Nothing ages out of a calendar period, whose `span`
-- is how long to keep the key.
local function load(key, span, calendar)
  local used, buckets, last_hold, held, likely, older_held, older_likely = 0, '', 0, 0, 0, 0, 0
  local stored = redis.call('GET', key)
  if stored and #stored > TOTAL_SIZE then
    local first, time = TOTAL_SIZE + 1, nil
    used, time = unpack_from('>dxxxxxxxxd', stored)
    if time < 0 then -- which marks the open holds
      local saved
      held, last_hold, likely, older_held, saved, older_likely, first =
        unpack_from('>dddddd', stored, first)
      last_hold = -last_hold
      local passed = intervals_since(-saved, span)
      if passed > 1 then
        held, likely, older_held, older_likely = 0, 0, 0, 0
      elseif passed == 1 then
        held, likely, older_held, older_likely = 0, 0, held, likely
      end
    end
    local live = first
    while calendar == 0 and live < #stored and unpack_from('>d', stored, live + 8) + span <= now do
      live = live + BUCKET_SIZE
    end
    buckets = stored:sub(live)
    if live > first then used = total(buckets) end
  end
  return {
    key = key, span = span, calendar = calendar == 1, used = used, buckets = buckets,
    last_hold = last_hold, held = held, likely = likely,
    older_held = older_held, older_likely = older_likely,
  }
end

local function save(window)
  local buckets, lifetime, head = window.buckets, window.span, nil
  if #buckets == 0 then
    lifetime = 0
  elseif not window.calendar then
    lifetime = unpack_from('>d', buckets, #buckets - 15) + lifetime - now
  end
  if window.held > 0 or window.older_held > 0 then
    head = pack('>ddddddd', window.used, window.held, -window.last_hold, window.likely,
      window.older_held, -now, window.older_likely)
  else
    head = pack('>d', window.used)
  end
  set(window.key, head .. buckets, lifetime)
end

-- Returns when the bucket that took the charge was opened, which identifies it.
local function charge(window, amount)
  local buckets = window.buckets
  window.used = window.used + amount
  if #buckets > 0 then
    local opened, charged, before = unpack_from(BUCKET, buckets, #buckets - BUCKET_SIZE + 1)
    if window.calendar or now < opened + window.span / BUCKETS then
      local newest = pack(BUCKET, opened, max(charged, now), before + amount)
      window.buckets = buckets:sub(1, -BUCKET_SIZE - 1) .. newest
      return opened
    end
  end
  window.buckets = buckets .. pack(BUCKET, now, now, amount)
  return now
end

-- Takes `amount` out of the bucket at `at`, and what that one lacks out of the others, newest first.
local function take_back(window, amount, at)
  local following = #window.buckets - BUCKET_SIZE + 1
  while amount > 0 and at > 0 do
    local buckets = window.buckets
    local before = unpack_from('>d', buckets, at + 16)
    local taken = math.min(amount, before)
    window.buckets = buckets:sub(1, at + 15) .. pack('>d', before - taken) .. buckets:sub(at + 24)
    window.used, amount = window.used - taken, amount - taken
    at, following = following, following - BUCKET_SIZE
  end
end

-- A window as the client reads it.
local function balance(window)
  local held, likely = window.held + window.older_held, window.likely + window.older_likely
  return pack('>ddddd', now, window.used, held, likely, window.last_hold) .. window.buckets
end

-- A receipt begins with the last step that was taken on its lane.
local function read_receipt(key)
  local receipt = redis.call('GET', key)
  return receipt and unpack_from('>d', receipt) or 0, receipt
end
