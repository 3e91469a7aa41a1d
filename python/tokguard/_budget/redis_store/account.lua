-- Goes before each of the other scripts. It is the twin of src/gateway/ledger/account.rs, which
-- gives the reasons for the rules. docs/maintainers/stores.md gives the layout of the values.
--
-- KEYS: a receipt; then, for each claim, its account and the same account's key in version 1.
-- ARGV: the script's own numbers; the claims; perhaps more. Each is one string of doubles, which
-- costs a client less to send than many numbers. Times are microseconds.
local pack, unpack_from, call = struct.pack, struct.unpack, redis.call
local sub, min, max = string.sub, math.min, math.max
local HEAD, HEAD_SIZE = '>dddddddddddd', 96
local BATCH, BATCH_SIZE = '>dddddd', 48 -- bucket, deadline, calls, uncapped, held, floor
local BUCKET, BUCKET_SIZE = '>ddd', 24 -- opened, charged, spent
local STAKE, STAKE_SIZE = '>ddddddd', 56 -- bucket, deadline, uncapped, held, floor, used, short
local SLIDING, CALENDAR, TOTAL = 0, 1, 2
local BUCKETS, SECOND, DAY, FOREVER = 60, 1e6, 86400e6, math.huge

local time = call('TIME')
local clock = time[1] * SECOND + time[2]

local function set(key, value, lifetime)
  if lifetime == FOREVER then return call('SET', key, value) end
  call('SET', key, value, 'PX', string.format('%d', lifetime / 1000 + 1))
end

-- A receipt begins with the last step that was taken on its channel.
local function read_receipt()
  local receipt = call('GET', KEYS[1])
  return receipt and unpack_from('>d', receipt) or 0, receipt
end

-- Batches and buckets stay packed, because an operation changes only one or two of them.
local function splice(text, at, size, new)
  return sub(text, 1, at - 1) .. new .. sub(text, at + size)
end

local function find_bucket(account, opened)
  local buckets = account.buckets
  for at = #buckets - BUCKET_SIZE + 1, 1, -BUCKET_SIZE do
    if unpack_from('>d', buckets, at) == opened then return at end
  end
end

-- Adds to the bucket at `at`, which never falls below nothing. Returns the change.
local function add_to_bucket(account, at, amount)
  local before = unpack_from('>d', account.buckets, at + 16)
  amount = max(amount, -before)
  account.buckets = splice(account.buckets, at + 16, 8, pack('>d', before + amount))
  account.spent = account.spent + amount
  return amount
end

-- The total is added up afresh, so that the rounding error of a huge charge leaves with it.
local function add_up(account)
  local spent, buckets = 0, account.buckets
  for at = 17, #buckets, BUCKET_SIZE do spent = spent + unpack_from('>d', buckets, at) end
  account.spent = spent
end

-- Drops the buckets that have aged out, and returns when the last of them was opened.
local function age(account, span)
  local buckets, at, last_gone = account.buckets, 1, -1
  while at < #buckets do
    local opened, charged = unpack_from('>dd', buckets, at)
    if charged + span > account.now then break end
    at, last_gone = at + BUCKET_SIZE, opened
  end
  if at > 1 then
    account.buckets = sub(buckets, at)
    add_up(account)
  end
  return last_gone
end

-- Lets the holds whose lease is over fall to their floors, and adds up the others.
local function review_holds(account, last_gone)
  local batches, at, held, uncapped_calls = account.batches, 1, 0, 0
  while at < #batches do
    local bucket, deadline, _, uncapped, amount, floor = unpack_from(BATCH, batches, at)
    if bucket > last_gone and deadline > account.now then
      at, held, uncapped_calls = at + BATCH_SIZE, held + amount, uncapped_calls + uncapped
    else
      batches = splice(batches, at, BATCH_SIZE, '')
      local bucket_at = find_bucket(account, bucket)
      if bucket_at then add_to_bucket(account, bucket_at, floor) end
    end
  end
  account.batches, account.held, account.uncapped = batches, held, uncapped_calls
end

local function forget_alerts(account)
  account.alerted_share, account.alerted_spent, account.alerted_at = 0, 0, 0
end

local function turn_page(account)
  local starts = account.claimed_starts
  if account.starts == starts or account.starts == starts + account.span then return end
  local spent = account.other_starts == starts and account.other_spent or 0
  account.other_starts, account.other_spent = account.starts, account.spent
  account.starts, account.turned = starts, account.now
  forget_alerts(account)
  if #account.buckets > 0 then
    account.buckets, account.spent = splice(account.buckets, 17, 8, pack('>d', spent)), spent
  end
end

-- Reads an account of format version 1, and keeps the spend and the holds that still count.
local function former_account(value, kind, span)
  local former = { buckets = sub(value, 9), now = clock, spent = 0 }
  -- Two entries with a negative time say how much of the buckets is held. It all counts as spent.
  if #former.buckets > 0 and unpack_from('>d', former.buckets, 9) < 0 then
    former.buckets = sub(former.buckets, 2 * BUCKET_SIZE + 1)
  end
  if kind == SLIDING then age(former, span) end
  add_up(former)
  return former
end

local EMPTY = string.rep('\0', HEAD_SIZE)

-- Each claim together with its account, brought up to the present.
local function load_accounts()
  local accounts, claims, at = {}, ARGV[2], 1
  while at < #claims do
    local kind, span, claimed_starts, lease, lease_part, limit, enforced, quota, alerts, alerts_at =
      unpack_from('>ddddddddd', claims, at)
    at = alerts_at + 8 * alerts
    local key_at = 2 * #accounts + 2
    local value = call('GET', KEYS[key_at]) or EMPTY
    local before, skew, spent, last_hold, starts, turned, other_starts, other_spent,
      alerted_share, alerted_spent, alerted_at, batches = unpack_from(HEAD, value)
    local stepped_back = clock + skew < before - SECOND
    if stepped_back then skew = before - clock end
    local batches_end = HEAD_SIZE + batches * BATCH_SIZE
    local account = {
      key_at = key_at, kind = kind, span = span, claimed_starts = claimed_starts, lease = lease,
      lease_part = lease_part, limit = limit, enforced = enforced == 1, quota = quota == 1,
      alerts_from = alerts_at, alerts_to = at - 1,
      now = max(before, clock + skew), skew = skew, stepped_back = stepped_back,
      spent = spent, held = 0, uncapped = 0, former_spent = 0, last_hold = last_hold,
      starts = starts, turned = turned, other_starts = other_starts, other_spent = other_spent,
      alerted_share = alerted_share, alerted_spent = alerted_spent, alerted_at = alerted_at,
      batches = sub(value, HEAD_SIZE + 1, batches_end), buckets = sub(value, batches_end + 1),
    }
    local last_gone = kind == SLIDING and age(account, span) or -1
    if batches > 0 then review_holds(account, last_gone) end
    if kind == SLIDING and alerted_at + span <= account.now then forget_alerts(account) end
    if kind == CALENDAR then turn_page(account) end
    -- The key of version 1 is read each time, since workers of release 0.1.0 may still write it.
    local former = kind ~= TOTAL and call('GET', KEYS[key_at + 1])
    if former then
      account.former = former_account(former, kind, span)
      account.former_spent = account.former.spent
    end
    accounts[#accounts + 1] = account
  end
  return accounts
end

local function encoded(it)
  return pack(HEAD, it.now, it.skew, it.spent, it.last_hold, it.starts, it.turned, it.other_starts,
    it.other_spent, it.alerted_share, it.alerted_spent, it.alerted_at, #it.batches / BATCH_SIZE)
    .. it.batches .. it.buckets
end

local function lifetime_of(account)
  if account.kind == CALENDAR then return account.span + DAY end
  local buckets, batches, last = account.buckets, account.batches, 0
  if account.kind == SLIDING then
    if #buckets > 0 then last = unpack_from('>d', buckets, #buckets - 15) + account.span end
  else
    if account.spent > 0 then return FOREVER end
    for at = 1, #batches, BATCH_SIZE do
      local _, deadline, _, _, _, floor = unpack_from(BATCH, batches, at)
      if floor > 0 then return FOREVER end
      last = max(last, deadline)
    end
  end
  return max(last - account.now, 0)
end

-- All accounts are read before any is written, so one that two budgets share is charged once.
local function save_accounts(accounts)
  for _, account in ipairs(accounts) do
    set(KEYS[account.key_at], encoded(account), lifetime_of(account))
  end
end

local function balances(accounts)
  local values = {}
  for i, account in ipairs(accounts) do
    values[i] = encoded(account) .. (account.former and account.former.buckets or '')
  end
  return values
end

-- Adds to the newest bucket, and returns that bucket's identity.
local function charge(account, amount)
  local buckets, now = account.buckets, account.now
  local at = #buckets - BUCKET_SIZE + 1
  account.spent = account.spent + amount
  if at > 0 then
    local opened, _, spent = unpack_from(BUCKET, buckets, at)
    if account.kind ~= SLIDING or now < opened + account.span / BUCKETS then
      account.buckets = sub(buckets, 1, at - 1) .. pack(BUCKET, opened, now, spent + amount)
      return opened
    end
  end
  account.buckets = buckets .. pack(BUCKET, now, now, amount)
  return now
end

-- Lowers what was spent, newest first. Returns the part of `amount` that was over the spend.
local function credit(account, amount)
  for at = #account.buckets - BUCKET_SIZE + 1, 1, -BUCKET_SIZE do
    if amount > 0 then amount = amount + add_to_bucket(account, at, -amount) end
  end
  add_up(account)
  return amount
end

local function add_to_batch(account, at, sign, stake_uncapped, stake_held, stake_floor)
  local bucket, deadline, calls, uncapped, held, floor = unpack_from(BATCH, account.batches, at)
  local batch = calls + sign <= 0 and '' or pack(BATCH, bucket, deadline, calls + sign,
    uncapped + sign * stake_uncapped, held + sign * stake_held, floor + sign * stake_floor)
  account.batches = splice(account.batches, at, BATCH_SIZE, batch)
end

-- Puts a hold in its bucket for one lease from now, and returns its deadline.
local function hold(account, bucket, uncapped, held, floor)
  local batches, part = account.batches, account.lease_part
  local earliest = account.now + account.lease + part
  for at = #batches - BATCH_SIZE + 1, 1, -BATCH_SIZE do
    local its_bucket, deadline = unpack_from('>dd', batches, at)
    if its_bucket == bucket and earliest <= deadline and deadline <= earliest + part then
      add_to_batch(account, at, 1, uncapped, held, floor)
      return deadline
    end
  end
  account.batches = batches .. pack(BATCH, bucket, earliest + part, 1, uncapped, held, floor)
  return earliest + part
end

-- Removes a hold. If the hold has lapsed, it removes the spend that the lapse left instead.
-- Returns the place of the hold's bucket, unless that has aged out or was lost.
local function withdraw(account, bucket, deadline, uncapped, held, floor)
  local bucket_at, batches = find_bucket(account, bucket), account.batches
  if not bucket_at then return nil end
  for at = #batches - BATCH_SIZE + 1, 1, -BATCH_SIZE do
    local its_bucket, its_deadline = unpack_from('>dd', batches, at)
    if its_bucket == bucket and its_deadline == deadline then
      add_to_batch(account, at, -1, uncapped, held, floor)
      return bucket_at
    end
  end
  if account.turned < deadline and deadline <= account.now then
    add_to_bucket(account, bucket_at, -floor)
  end
  return bucket_at
end

