-- KEYS: a window. ARGV: its span.
return reported(load(KEYS[1], tonumber(ARGV[1])).used)
