-- KEYS: the receipt, then the windows.
-- Arguments: the step and the receipt's lifetime; then for each window its span, whether it is a
-- calendar period, its limit, whether that is enforced, and the required, optional and expected
-- amounts.
-- Returns the receipt or, if the call is refused, a list of each window's balance.
local step, lifetime, at = unpack_from('>dd', arguments)
local last_step, receipt = read_receipt(KEYS[1])
if last_step == step then return receipt end -- a retry

local windows, fits = {}, last_step < step
for i = 1, #KEYS - 1 do
  local span, calendar, limit, enforced, required, optional, expected
  span, calendar, limit, enforced, required, optional, expected, at =
    unpack_from('>ddddddd', arguments, at)
  local window = load(KEYS[i + 1], span, calendar)
  local room = limit - window.used
  if required > room and enforced == 1 then fits = false end
  window.amount = max(math.min(required + optional, room), required)
  window.expected = expected
  windows[i] = window
end

if not fits then
  for i, window in ipairs(windows) do windows[i] = balance(window) end
  return windows
end

local pieces = {pack('>dd', step, now)}
for i, window in ipairs(windows) do
  local amount, likely = window.amount, window.amount - window.expected
  local opened = charge(window, amount)
  window.held, window.likely, window.last_hold = window.held + amount, window.likely + likely, now
  save(window)
  pieces[i + 1] = pack('>dddd', amount, likely, opened, window.used)
end
receipt = table.concat(pieces)
set(KEYS[1], receipt, lifetime)
return receipt
