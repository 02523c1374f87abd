import induct as ii

log = ii.read_log(
    {
        "Patient": [1, 1, 2, 2],
        "Stage": ["new", "ill", "new", "well"],
        "Action": ["wait", "treat", "treat", "wait"],
        "Cost": [0, 9, 2, 0],
        "Terminated": ["no", "yes", "no", "no"],
    },
    episode="Patient",
    state="Stage",
)
assert log.summary()["censored rows"] == 1
