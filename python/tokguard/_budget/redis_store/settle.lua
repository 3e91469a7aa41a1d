-- KEYS: the receipt, the windows, and perhaps the key of a stored response's size.
-- Arguments: the reservation's step plus one, the receipt's lifetime, the number of windows, that
-- size and its lifetime; then for each window its span, whether it is a calendar period, and the
-- amount spent.
local step, lifetime, count, size, size_lifetime = unpack_from('>ddddd', arguments)
local last_step, receipt = read_receipt(KEYS[1])
if last_step >= step then return 0 end -- a retry

-- Where in `older` the bucket that was opened at `time` is.
local function find(time)
  for at = #older - BUCKET_SIZE + 1, 1, -BUCKET_SIZE do
    if unpack_from('>d', older, at) == time then return at end
  end
end

local function less(total, part)
  return total > part and total - part or 0
end

local taken = last_step == step - 1 and unpack_from('>d', receipt, 9)
local values, lifetimes = {}, {}
for i = 1, count do
  local its_span, is_calendar, spent = unpack_from('>ddd', arguments, 24 * i + 17)
  load(KEYS[i + 1], its_span, is_calendar)
  -- A hold that has aged out, was lost in a restart or never arrived covers nothing.
  local covered, at = 0, nil
  if taken then
    local amount, its_likely, its_bucket = unpack_from('>ddd', receipt, 32 * i - 15)
    if taken >= interval_began then
      held, likely = less(held, amount), less(likely, its_likely)
    elseif taken >= interval_began - interval then
      older_held, older_likely = less(older_held, amount), less(older_likely, its_likely)
    end
    at = its_bucket ~= opened and find(its_bucket) or nil
    covered = (at or its_bucket == opened) and amount or 0
  end
  if spent > covered then
    charge(spent - covered)
  elseif spent < covered then
    local rest = take_from(covered - spent, at)
    if rest > 0 then take_back(rest) end -- a credit has come out of the hold's bucket
  end
  values[i], lifetimes[i] = encoded()
end

-- As in a reservation, every window is read before any is written. Two budgets that are one then
-- charge their window once.
for i = 1, count do set(KEYS[i + 1], values[i], lifetimes[i]) end
set(KEYS[1], pack('>d', step), lifetime)
if KEYS[count + 2] then set(KEYS[count + 2], pack('>d', size), size_lifetime) end
return 1
