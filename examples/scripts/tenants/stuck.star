# Calls a builtin that neither polls nor says that it blocks.
result = legacy_lookup("exchange rates")
