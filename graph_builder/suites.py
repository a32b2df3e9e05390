"""Built-in worlds that draw a new scene for each episode, and so have no state graph."""

SUITES = ("minigrid/mixed", "physics/mixed")
