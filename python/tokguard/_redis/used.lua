-- KEYS: a window. Arguments: its span.
return reported(load(KEYS[1], arguments[1]).used)
