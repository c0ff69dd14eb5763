"""What the names of dimensions and of tables' columns usually mean."""

_SAMPLE = "sample samples run runs case cases sim simulation member realization realisation ensemble batch trajectory"
_ROLES = {
    **{f"{name}{tail}": "sample" for name in _SAMPLE.split() for tail in ("", "_id", "id", "_index", "_no", "_number")},
    **dict.fromkeys(["id", "number"], "sample"),
    **dict.fromkeys(["time", "times", "valid_time", "frame", "step", "timestep"], "time"),
    **dict.fromkeys(["channel", "channels", "component", "components", "variable"], "channel"),
}
SPATIAL = ("x", "y", "z", "lat", "lon", "latitude", "longitude")


def role(name: str) -> str | None:
    """The role that a name stands for, if any. "T" has none, being a temperature as often as not."""
    return "time" if name == "t" else _ROLES.get(name.lower().replace(" ", "_").replace("-", "_"))
