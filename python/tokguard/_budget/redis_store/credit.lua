-- KEYS: the receipt, then a window.
-- Arguments: the step, the receipt's lifetime, the window's span, whether it is a calendar period,
-- and the amount, which is infinite to forget every charge.
local step, lifetime, its_span, is_calendar, amount = unpack_from('>ddddd', arguments)
if read_receipt(KEYS[1]) >= step then return 0 end -- a retry

load(KEYS[2], its_span, is_calendar)
if amount == math.huge then
  clear()
else
  take_back(amount)
  add_up()
end
set(KEYS[2], encoded())
set(KEYS[1], pack('>d', step), lifetime)
return 1
