-- The twin of `settle` in src/gateway/ledger/admission.rs. It also charges, credits and resets.
-- Numbers: the reservation's step plus one; the receipt's lifetime; 1 to do nothing unless the hold
-- is still open; 1 for an adjustment; and the size of a stored response with its lifetime. The size
-- is saved only if its key follows those of the accounts.
-- ARGV[3]: the amounts.
-- Returns the receipt, which is the step and then, for each alert, a claim's index and a share. An
-- adjustment's receipt ends with what its account had spent before.
local step, lifetime, only_if_open, is_adjustment, size, size_lifetime =
  unpack_from('>dddddd', ARGV[1])
local last_step, receipt = read_receipt()
if last_step == step then return receipt end -- a retry
local is_open = last_step == step - 1
if last_step > step or (only_if_open == 1 and not is_open) then return pack('>d', step) end

local function new_alerts(account, index, has_run_out)
  local limit, alerts, highest = account.limit, '', nil
  local spent = max(account.spent + account.former_spent, has_run_out and limit or 0)
  for at = account.alerts_from, account.alerts_to, 8 do
    local share = unpack_from('>d', ARGV[2], at)
    local is_new = share > account.alerted_share or account.alerted_spent / limit < share
    if spent / limit >= share and is_new then
      alerts, highest = alerts .. pack('>dd', index, share), share
    end
  end
  if highest then
    account.alerted_share, account.alerted_spent, account.alerted_at = highest, spent, account.now
  end
  return alerts
end

local accounts, alerts = load_accounts(), ''
local spent_before = accounts[1].spent + accounts[1].former_spent
for i, account in ipairs(accounts) do
  local amount = unpack_from('>d', ARGV[3], 8 * i - 7)
  local has_run_out = amount == FOREVER
  local rest = has_run_out and 0 or amount
  if is_open then
    local bucket, deadline, uncapped, held, floor =
      unpack_from(STAKE, receipt, 17 + STAKE_SIZE * (i - 1))
    local bucket_at = withdraw(account, bucket, deadline, uncapped, held, floor)
    if bucket_at then rest = rest - add_to_bucket(account, bucket_at, min(amount, held)) end
  end
  if rest > 0 then
    charge(account, rest)
  elseif rest < 0 then
    local unmet, former = credit(account, -rest), account.former
    if former and unmet > 0 then
      credit(former, unmet)
      set(KEYS[account.key_at + 1], pack('>d', former.spent) .. former.buckets, account.span + DAY)
    end
    if rest == -FOREVER then
      account.buckets, account.batches, account.other_spent = '', '', 0
      account.now = account.now + 1
      forget_alerts(account)
    end
  end
  if amount > 0 then alerts = alerts .. new_alerts(account, i - 1, has_run_out) end
end
save_accounts(accounts)
receipt = pack('>d', step) .. alerts .. (is_adjustment == 1 and pack('>d', spent_before) or '')
set(KEYS[1], receipt, lifetime)
local size_key = KEYS[2 * #accounts + 2]
if size_key then set(size_key, pack('>d', size), size_lifetime) end
return receipt
