-- Counts against one account what version 1 kept under another spelling of a model's name. That
-- key may be on another node, so the client has read it, and its value is ARGV[3].
-- The first key remembers how much has been adopted from it, so that no worker does so twice.
local account = load_accounts()[1]
local former = former_account(ARGV[3], account.kind, account.span)
local adopted = call('GET', KEYS[1])
local change = former.spent - (adopted and unpack_from('>d', adopted) or 0)
if change > 0 then
  charge(account, change)
elseif account.kind == CALENDAR then
  -- An old worker settled a hold for less. Under a sliding period, the fall may be mere ageing.
  credit(account, -change)
end
save_accounts({ account })
set(KEYS[1], pack('>d', former.spent), account.span + DAY)
return 1
