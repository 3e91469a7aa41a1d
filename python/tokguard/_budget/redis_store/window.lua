-- Goes before each of the other scripts. docs/budgets.md gives the stored format.
-- A window is its total, then its open holds if it has any, then its buckets, oldest first.
-- Times are microseconds.
local pack, unpack_from, call = struct.pack, struct.unpack, redis.call
local sub, format = string.sub, string.format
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
local used
local older -- all the buckets but the newest, packed
local opened, charged, newest -- the newest bucket; `opened` is nil if there is none
local interval, interval_began, last_hold
local held, likely, older_held, older_likely -- in open holds, and the part likely to be refunded

local function set(key, value, lifetime)
  call('SET', key, value, 'PX', format('%d', lifetime / 1000 + 1))
end

-- Adding up afresh lets no rounding outlive a huge charge.
local function add_up()
  used = newest
  for at = 17, #older, BUCKET_SIZE do
    used = used + unpack_from('>d', older, at)
  end
end

local function clear()
  used, older, opened, charged, newest = 0, '', nil, 0, 0
  last_hold, held, likely, older_held, older_likely = 0, 0, 0, 0, 0
end

-- Loads the window at `key`, less what has aged out.
local function load(key, its_span, is_calendar)
  span, calendar = its_span, is_calendar == 1
  interval = span < LONGEST_INTERVAL and span or LONGEST_INTERVAL
  interval_began = now - now % interval
  local stored = call('GET', key)
  if not stored or #stored <= TOTAL_SIZE then return clear() end
  local first, last = TOTAL_SIZE + 1, #stored - BUCKET_SIZE + 1
  opened, charged, newest = unpack_from(BUCKET, stored, last)
  if not calendar and charged + span <= now then return clear() end

  used, held, last_hold, likely = unpack_from('>dddd', stored)
  if last_hold < 0 then -- a negative time marks the open holds
    local saved
    older_held, saved, older_likely, first = unpack_from('>ddd', stored, first + BUCKET_SIZE)
    last_hold, saved = -last_hold, -saved
    if saved < interval_began - interval then
      held, likely, older_held, older_likely = 0, 0, 0, 0
    elseif saved < interval_began then
      held, likely, older_held, older_likely = 0, 0, held, likely
    end
  else
    last_hold, held, likely, older_held, older_likely = 0, 0, 0, 0, 0
  end

  local live = first
  while live < last and not calendar and unpack_from('>d', stored, live + 8) + span <= now do
    live = live + BUCKET_SIZE
  end
  older = live < last and sub(stored, live, last - 1) or ''
  if live > first then add_up() end
end

-- The value to store, and its lifetime.
local function encoded()
  if not opened then return pack('>d', 0), 0 end
  local lifetime = calendar and span or charged + span - now
  if held <= 0 and older_held <= 0 then
    return pack('>dc0ddd', used, older, opened, charged, newest), lifetime
  end
  return pack('>dddddddc0ddd', used, held, -last_hold, likely, older_held, -now, older_likely,
    older, opened, charged, newest), lifetime
end

-- The charge goes to the newest bucket, which `opened` then identifies.
local function charge(amount)
  if not (opened and (calendar or now < opened + span / BUCKETS)) then
    if opened then older = older .. pack(BUCKET, opened, charged, newest) end
    opened, newest = now, 0
  end
  used, newest, charged = used + amount, newest + amount, charged < now and now or charged
end

-- Takes up to `amount` out of the bucket at `at` in `older`, or with no `at` out of the newest.
-- Returns what is still to be taken.
local function take_from(amount, at)
  local before = at and unpack_from('>d', older, at + 16) or newest
  local taken = amount < before and amount or before
  if at then
    older = sub(older, 1, at + 15) .. pack('>d', before - taken) .. sub(older, at + BUCKET_SIZE)
  else
    newest = before - taken
  end
  used = used - taken
  return amount - taken
end

-- Takes up to `amount` out of the buckets, newest first.
local function take_back(amount)
  amount = take_from(amount)
  for at = #older - BUCKET_SIZE + 1, 1, -BUCKET_SIZE do
    if amount <= 0 then return end
    amount = take_from(amount, at)
  end
end

-- The window as the client reads it.
local function balance()
  local head = pack('>ddddd', now, used, held + older_held, likely + older_likely, last_hold)
  return opened and head .. older .. pack(BUCKET, opened, charged, newest) or head
end

-- A receipt begins with the last step that was taken on its lane.
local function read_receipt(key)
  local receipt = call('GET', key)
  return receipt and unpack_from('>d', receipt) or 0, receipt
end
