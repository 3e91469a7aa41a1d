-- The twin of `renew` in src/gateway/ledger/admission.rs.
-- Numbers: the reservation's step, and the receipt's lifetime. ARGV[3]: the demand.
local step, lifetime = unpack_from('>dd', ARGV[1])
local last_step, receipt = read_receipt()
if last_step ~= step then return 0 end -- the hold is settled, or was lost

local accounts, most = load_accounts(), unpack_from('>d', ARGV[3])
for i, account in ipairs(accounts) do
  local at = 17 + STAKE_SIZE * (i - 1)
  local bucket, deadline, uncapped, held, floor, used, short = unpack_from(STAKE, receipt, at)
  if not withdraw(account, bucket, deadline, uncapped, held, floor) then
    bucket = charge(account, 0)
  end
  local base, per_token, _, allowance = unpack_from('>dddd', ARGV[3], 1 + 32 * i)
  held = min(held, max(base + math.ceil(most * per_token), allowance))
  deadline = hold(account, bucket, uncapped, held, floor)
  local stake = pack(STAKE, bucket, deadline, uncapped, held, floor, used, short)
  receipt = splice(receipt, at, STAKE_SIZE, stake)
end
save_accounts(accounts)
set(KEYS[1], receipt, lifetime)
return 1
