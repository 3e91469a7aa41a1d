-- KEYS: the receipt, then the windows.
-- Arguments: step, the receipt's lifetime, tokens, optional tokens, each window's span and limit.
-- Returns the tokens held (-1 if refused), then each window's total and wait (-1 for never).
local step, tokens, optional = arguments[1], arguments[3], arguments[4]

local function wait(window)
  local short = window.used + tokens - window.limit
  if short <= 0 then return 0 end
  if tokens > window.limit then return -1 end
  for at = 1, #window.buckets, BUCKET_SIZE do
    local _, charged, held = struct.unpack(BUCKET, window.buckets, at)
    short = short - held
    if short <= 0 then return charged + window.per - now end
  end
  return window.per
end

local windows, least = {}, math.huge
for i = 1, #KEYS - 1 do
  local window = load(KEYS[i + 1], arguments[2 * i + 3])
  window.limit = arguments[2 * i + 4]
  windows[i], least = window, math.min(least, window.limit - window.used)
end

local receipt, held = read_receipt(KEYS[1]), -1
if receipt[1] == step then -- a retry
  held = receipt[2]
elseif receipt[1] < step and tokens <= least then
  held = math.min(tokens + optional, least)
  receipt = {step, held}
  for i, window in ipairs(windows) do
    receipt[i + 2] = charge(window, held)
  end
  write_receipt(KEYS[1], receipt, arguments[2])
end

local reply = {held}
for i, window in ipairs(windows) do
  reply[2 * i], reply[2 * i + 1] = reported(window.used), held < 0 and wait(window) or 0
end
return reply
