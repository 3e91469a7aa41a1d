-- KEYS: the windows. Arguments: for each, its span and whether it is a calendar period.
local balances = {}
for i, key in ipairs(KEYS) do
  local span, calendar = unpack_from('>dd', arguments, 16 * i - 15)
  balances[i] = balance(load(key, span, calendar))
end
return balances
