-- KEYS: the receipt, then the windows.
-- Arguments: the step and the receipt's lifetime; then for each window its span, whether it is a
-- calendar period, its limit, whether that is enforced, and the required, optional and expected
-- amounts.
-- Returns the receipt or, if the call is refused, a list of each window's balance.
local step, lifetime = unpack_from('>dd', arguments)
local last_step, receipt = read_receipt(KEYS[1])
if last_step == step then return receipt end -- a retry

local function refusal()
  local balances = {}
  for i = 1, #KEYS - 1 do
    load(KEYS[i + 1], unpack_from('>dd', arguments, 56 * i - 39))
    balances[i] = balance()
  end
  return balances
end

if last_step > step then return refusal() end -- it came late, and nobody is waiting for it

local values, lifetimes = {}, {}
receipt = pack('>dd', step, now)
for i = 1, #KEYS - 1 do
  local its_span, is_calendar, limit, enforced, amount, optional, expected =
    unpack_from('>ddddddd', arguments, 56 * i - 39)
  load(KEYS[i + 1], its_span, is_calendar)
  local spare = limit - used - amount
  if spare >= 0 then
    amount = amount + (optional < spare and optional or spare)
  elseif enforced == 1 then
    return refusal()
  end
  charge(amount)
  held, likely, last_hold = held + amount, likely + amount - expected, now
  values[i], lifetimes[i] = encoded()
  receipt = receipt .. pack('>dddd', amount, amount - expected, opened, used)
end

for i = 1, #values do set(KEYS[i + 1], values[i], lifetimes[i]) end
set(KEYS[1], receipt, lifetime)
return receipt
