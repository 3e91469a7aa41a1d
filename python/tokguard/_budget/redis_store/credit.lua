-- KEYS: the receipt, then a window.
-- Arguments: the step, the receipt's lifetime, the window's span, whether it is a calendar period,
-- and the amount, which is infinite to forget every charge.
local step, lifetime, span, calendar, amount = unpack_from('>ddddd', arguments)
if read_receipt(KEYS[1]) >= step then return 0 end -- a retry

local window = load(KEYS[2], span, calendar)
if amount == math.huge then
  window.buckets, window.held, window.older_held = '', 0, 0
else
  take_back(window, amount, #window.buckets - BUCKET_SIZE + 1)
end
window.used = total(window.buckets)
save(window)
set(KEYS[1], pack('>d', step), lifetime)
return 1
