-- The twin of `reserve` in src/gateway/ledger/admission.rs.
-- Numbers: the step, and the receipt's lifetime. ARGV[3]: the demand.
-- Returns the receipt, which is the step and the grant, or else a list of each account's balance.
local step, lifetime = unpack_from('>dd', ARGV[1])
local last_step, receipt = read_receipt()
if last_step == step then return receipt end -- a retry

local accounts = load_accounts()
if last_step > step then return balances(accounts) end -- its caller has given up on it

local most, least, uncapped, usual = unpack_from('>dddd', ARGV[3])

local function cost_of(i)
  return unpack_from('>dddd', ARGV[3], 1 + 32 * i) -- base, per token, floor, allowance
end

local function used_by(account)
  return account.spent + account.former_spent + account.held
end

-- The output that one account can grant, or false if it has no room for the call.
local function offer(account, base, per_token, _, allowance)
  if base + math.ceil(most * per_token) == 0 then return most end
  local left = account.limit - used_by(account)
  if left <= 0 or left < base then return false end
  if left < allowance and account.uncapped > 0 then return false end
  if per_token == 0 then return most end
  local affordable = (left - base) / per_token
  if uncapped == 1 and not account.quota then
    return (affordable >= usual or account.uncapped == 0) and most
  end
  if affordable < least then return false end
  local half = affordable / 2
  local share = uncapped == 1 and half >= max(usual, least) and half or affordable
  return share >= most and most or math.floor(share)
end

local output, offers = most, {}
for i, account in ipairs(accounts) do
  offers[i] = offer(account, cost_of(i))
  if account.enforced then output = output and offers[i] and min(output, offers[i]) end
end
if not output then
  for _, account in ipairs(accounts) do
    if account.stepped_back then save_accounts({ account }) end
  end
  return balances(accounts)
end

receipt = pack('>dd', step, output)
for i, account in ipairs(accounts) do
  local base, per_token, floor, allowance = cost_of(i)
  local own = uncapped == 1 and not account.quota and usual or offers[i] or least
  local used = used_by(account)
  local held = max(base + math.ceil(min(own, output) * per_token), allowance)
  if offers[i] then held = min(held, max(account.limit - used, 0)) end
  local bucket = charge(account, 0)
  local is_guess = allowance > 0 and 1 or uncapped
  local deadline = hold(account, bucket, is_guess, held, floor)
  account.last_hold = account.now
  local short = offers[i] and 0 or 1
  receipt = receipt .. pack(STAKE, bucket, deadline, is_guess, held, floor, used + held, short)
end
save_accounts(accounts)
set(KEYS[1], receipt, lifetime)
return receipt
