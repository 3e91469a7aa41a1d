-- KEYS: the receipt, then the windows.
-- Arguments: the reservation's step plus one, the receipt's lifetime, tokens spent, the spans.
local step, spent = arguments[1], arguments[3]

local function find(window, opened)
  for at = #window.buckets - BUCKET_SIZE + 1, 1, -BUCKET_SIZE do
    if struct.unpack(BUCKET, window.buckets, at) == opened then return at end
  end
end

local function refund(window, at, tokens)
  local buckets = window.buckets
  local opened, charged, held = struct.unpack(BUCKET, buckets, at)
  local bucket = struct.pack(BUCKET, opened, charged, held - tokens)
  window.buckets = buckets:sub(1, at - 1) .. bucket .. buckets:sub(at + BUCKET_SIZE)
  window.used = window.used - tokens
  save(window)
end

local receipt = read_receipt(KEYS[1])
if receipt[1] >= step then return 0 end -- a retry

for i = 1, #KEYS - 1 do
  local window = load(KEYS[i + 1], arguments[i + 3])
  -- A hold that has aged out, was lost in a restart or never arrived covers nothing.
  local at = receipt[1] == step - 1 and find(window, receipt[i + 2])
  local held = at and receipt[2] or 0
  if spent > held then
    charge(window, spent - held)
  elseif spent < held then
    refund(window, at, held - spent)
  end
end
write_receipt(KEYS[1], {step}, arguments[2])
return 1
