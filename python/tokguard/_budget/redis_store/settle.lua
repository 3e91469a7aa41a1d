-- KEYS: the receipt, the windows, and perhaps the key of a stored response's size.
-- Arguments: the reservation's step plus one, the receipt's lifetime, the number of windows, that
-- size and its lifetime; then for each window its span, whether it is a calendar period, and the
-- amount spent.
local step, lifetime, count, size, size_lifetime, at = unpack_from('>ddddd', arguments)
local last_step, receipt = read_receipt(KEYS[1])
if last_step >= step then return 0 end -- a retry

local function find(buckets, opened)
  for place = #buckets - BUCKET_SIZE + 1, 1, -BUCKET_SIZE do
    if unpack_from('>d', buckets, place) == opened then return place end
  end
end

local function close_hold(window, taken, held, likely)
  local passed = intervals_since(taken, window.span)
  if passed <= 0 then
    window.held, window.likely = max(window.held - held, 0), max(window.likely - likely, 0)
  elseif passed == 1 then
    window.older_held = max(window.older_held - held, 0)
    window.older_likely = max(window.older_likely - likely, 0)
  end
end

local taken = last_step == step - 1 and unpack_from('>d', receipt, 9)
local windows = {}
for i = 1, count do
  local span, calendar, spent
  span, calendar, spent, at = unpack_from('>ddd', arguments, at)
  local window = load(KEYS[i + 1], span, calendar)
  -- A hold that has aged out, was lost in a restart or never arrived covers nothing.
  local covered, place = 0, nil
  if taken then
    local held, likely, opened = unpack_from('>ddd', receipt, 32 * i - 15)
    close_hold(window, taken, held, likely)
    place = find(window.buckets, opened)
    covered = place and held or 0
  end
  if spent > covered then
    charge(window, spent - covered)
  elseif spent < covered then
    take_back(window, covered - spent, place)
  end
  windows[i] = window
end

-- As in a reservation, every window is read before any is written. Two budgets that are one then
-- charge their window once.
for i = 1, count do save(windows[i]) end
set(KEYS[1], pack('>d', step), lifetime)
if KEYS[count + 2] then set(KEYS[count + 2], pack('>d', size), size_lifetime) end
return 1
