# The library that is loaded into the script's processes.
