-- KEYS: the windows. Arguments: for each, its span and whether it is a calendar period.
local balances = {}
for i, key in ipairs(KEYS) do
  load(key, unpack_from('>dd', arguments, 16 * i - 15))
  balances[i] = balance()
end
return balances
