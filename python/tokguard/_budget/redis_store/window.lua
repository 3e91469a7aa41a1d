-- Goes before each of the other scripts. docs/budgets.md gives the stored format.
-- A window is its total, then its open holds if it has any, then its buckets, oldest first.
-- Times are microseconds.
local pack, unpack_from, sub, call = struct.pack, struct.unpack, string.sub, redis.call
local BUCKET = '>ddd' -- opened, last charged, amount
local TOTAL_SIZE, BUCKET_SIZE, BUCKETS = 8, 24, 60
-- Open holds are summed by the interval in which they were taken, and only this interval and the
-- last are kept. So the holds of a process that died stop looking like refunds to come.
local LONGEST_INTERVAL = 600e6

local clock = call('TIME')
local now = clock[1] * 1e6 + clock[2]
local arguments = ARGV[1] -- one string of doubles costs a client less to send than many numbers

-- The window that was loaded last, on which the functions below work. Making a table for each
-- window would cost more than all the arithmetic.
local span, calendar -- nothing ages out of a calendar period, whose span is its key's lifetime
local used, buckets
local interval, interval_began, last_hold
local held, likely, older_held, older_likely -- in open holds, and the part likely to be refunded

local function set(key, value, lifetime)
  call('SET', key, value, 'PX', string.format('%d', lifetime / 1000 + 1))
end

-- Adding up afresh lets no rounding outlive a huge charge.
local function add_up()
  used = 0
  for at = 17, #buckets, BUCKET_SIZE do
    used = used + unpack_from('>d', buckets, at)
  end
end

-- Loads the window at `key`, less what has aged out.
local function load(key, its_span, is_calendar)
  span, calendar = its_span, is_calendar == 1
  interval = span < LONGEST_INTERVAL and span or LONGEST_INTERVAL
  interval_began = now - now % interval
  used, buckets, last_hold, held, likely, older_held, older_likely = 0, '', 0, 0, 0, 0, 0
  local stored = call('GET', key)
  if not stored or #stored <= TOTAL_SIZE then return end

  local first, charged, _ = TOTAL_SIZE + 1, nil, nil
  used, _, charged = unpack_from('>ddd', stored)
  if charged < 0 then -- a negative time marks the open holds
    local saved
    held, last_hold, likely, older_held, saved, older_likely, _, charged =
      unpack_from('>dddddddd', stored, first)
    first, last_hold, saved = first + 2 * BUCKET_SIZE, -last_hold, -saved
    if saved < interval_began - interval then
      held, likely, older_held, older_likely = 0, 0, 0, 0
    elseif saved < interval_began then
      held, likely, older_held, older_likely = 0, 0, held, likely
    end
  end
  if calendar or now < charged + span then
    buckets = sub(stored, first)
  else
    repeat
      first = first + BUCKET_SIZE
    until first > #stored or now < unpack_from('>d', stored, first + 8) + span
    buckets = sub(stored, first)
    add_up()
  end
end

-- The value to store, and its lifetime.
local function encoded()
  if #buckets == 0 then return pack('>d', 0), 0 end
  local lifetime = calendar and span or unpack_from('>d', buckets, #buckets - 15) + span - now
  if held <= 0 and older_held <= 0 then return pack('>d', used) .. buckets, lifetime end
  local head = pack('>ddddddd', used, held, -last_hold, likely, older_held, -now, older_likely)
  return head .. buckets, lifetime
end

-- Returns when the bucket that took the charge was opened, which identifies it.
local function charge(amount)
  used = used + amount
  if #buckets > 0 then
    local opened, charged, before = unpack_from(BUCKET, buckets, #buckets - BUCKET_SIZE + 1)
    if calendar or now < opened + span / BUCKETS then
      charged = charged < now and now or charged
      buckets = sub(buckets, 1, -BUCKET_SIZE - 1) .. pack(BUCKET, opened, charged, before + amount)
      return opened
    end
  end
  buckets = buckets .. pack(BUCKET, now, now, amount)
  return now
end

-- Takes `amount` out of the bucket at `at`, and what that one lacks out of the others, newest first.
local function take_back(amount, at)
  local following = #buckets - BUCKET_SIZE + 1
  while amount > 0 and at > 0 do
    local before = unpack_from('>d', buckets, at + 16)
    local taken = amount < before and amount or before
    buckets = sub(buckets, 1, at + 15) .. pack('>d', before - taken) .. sub(buckets, at + 24)
    used, amount = used - taken, amount - taken
    at, following = following, following - BUCKET_SIZE
  end
end

-- The window as the client reads it.
local function balance()
  return pack('>ddddd', now, used, held + older_held, likely + older_likely, last_hold) .. buckets
end

-- A receipt begins with the last step that was taken on its lane.
local function read_receipt(key)
  local receipt = call('GET', key)
  return receipt and unpack_from('>d', receipt) or 0, receipt
end
