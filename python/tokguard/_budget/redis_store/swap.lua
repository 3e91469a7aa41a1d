-- KEYS: the key of a note. Arguments: its lifetime. The new note follows them.
local old = call('GET', KEYS[1])
set(KEYS[1], ARGV[2], unpack_from('>d', arguments))
return old
