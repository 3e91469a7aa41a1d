-- KEYS: the key of a stored response's size. Arguments: the size and its lifetime.
local size, lifetime = unpack_from('>dd', arguments)
set(KEYS[1], pack('>d', size), lifetime)
return 1
