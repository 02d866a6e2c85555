import inspect


def parameters(function):
    """Names, kinds and defaults, in order."""
    found = inspect.signature(function).parameters.values()
    return [(parameter.name, parameter.kind, parameter.default) for parameter in found]


def shape_of(value):
    """Its keys and exact types, all the way down. A list is judged by its first item."""
    if type(value) is dict:
        return {key: shape_of(item) for key, item in value.items()}
    if type(value) is list:
        return [shape_of(value[0])]
    return float if isinstance(value, float) else type(value)  # NumPy's float64 is a float
