"""A plan's keys, as `--set` names them."""


def flat(mapping, path=""):
    keys = {}
    for key, value in mapping.items():
        keys |= flat(value, f"{path}{key}.") if isinstance(value, dict) else {path + key: value}
    return keys
