"""What compare_peers.py times."""

from dataclasses import dataclass, field

from jobs import Job


@dataclass
class Setting:
    """What the peers are timed on. They run the whole model on every token, so `swap` stands for `abc`."""

    peers: dict[str, tuple[int, int]]  # each one's rows and batch size
    model: str = "gpt2"  # or one of real_shapes.py's
    dtype: str = "float32"
    pairs: str = "swap"
    tolerance: float = 1e-2  # of a mean logit difference


SETTINGS = {
    "gpt2": Setting({"circuitkit": (16, 8), "auto-circuit": (32, 32)}),
    # auto-circuit runs in float32 alone.
    "bfloat16": Setting({"circuitkit": (16, 8)}, dtype="bfloat16", tolerance=0.3),
    # CircuitKit has no prefix cache, and would run twelve times the tokens.
    "few-shot": Setting({"auto-circuit": (32, 32)}, pairs="few-shot"),
    # auto-circuit does not patch these families' grouped heads.
    "llama": Setting({"circuitkit": (4, 4)}, "llama-3.2-1b"),
    "gemma": Setting({"circuitkit": (4, 4)}, "gemma-2-2b", "bfloat16", tolerance=0.3),
}


@dataclass
class Workload:
    aim: int
    stages: dict[str, float]  # how many times a peer needs each of time_peer.py's
    job: Job = field(default_factory=dict)
    rows: int = 512
    pairs: str = "swap"
    setting: str = "gpt2"
    stored_scores: bool = False

    @property
    def estimated(self) -> bool:
        """Whether the job asks for more than the peers' timed stages do."""
        return self.job not in ({}, {"levels": "node"}, {"interventions": "zero"})


def passes(stage: str, circuits: int) -> dict[str, float]:
    """A timed stage is ten circuits. A peer needs at least one pass for each, and one for the fill."""
    return {stage: (circuits + 1) / 11}


def ten_sizes(intervention: str, aim: int = 10, rows: int = 128) -> Workload:
    """A peer's means cost it more than zeros, and its other fills as much as patching's."""
    stage = "edge:zero" if "zero" in intervention or "mean" in intervention else "edge:patching"
    return Workload(aim, {stage: 1}, {"interventions": intervention}, rows, stored_scores=True)


FULL: dict[str, float] = {"edge:discover": 1, "edge:patching": 1}
OTHER_INTERVENTIONS = (
    "mean",
    "restore",
    "knockout",
    "knockout-zero",
    "knockout-mean",
    "knockout-mean-positional",
)
WORKLOADS = {
    "swap": Workload(35, FULL),
    "abc": Workload(16, FULL, pairs="abc"),
    "zero": ten_sizes("zero", 15, 512),
    "mean-positional": ten_sizes("mean-positional", 15, 512),
    "node": Workload(35, {"node:discover": 1, "node:patching": 1}, {"levels": "node"}),
    "100-circuits": Workload(
        45,
        passes("edge:patching", 100),
        {"sizes": [649 * (i + 1) // 100 for i in range(100)]},
        stored_scores=True,
    ),
    "16-rows": Workload(10, FULL, rows=16),
    "4096-rows": Workload(10, FULL, rows=4096),
    "kl": Workload(10, FULL, {"datasets": {"metric": "kl"}}, rows=128),
    **{name: ten_sizes(name) for name in OTHER_INTERVENTIONS},
    "100-random": Workload(
        10, passes("edge:patching", 101), {"sizes": "1%", "random_circuits": 100}, rows=64, stored_scores=True
    ),
    "exact-nodes": Workload(
        10, passes("node:patching", 156), {"circuits": "exact", "levels": "node", "sizes": 0}, rows=64
    ),
    "exact-edges": Workload(10, passes("edge:patching", 32_491), {"circuits": "exact", "sizes": 0}, rows=4),
    "bfloat16": Workload(10, FULL, setting="bfloat16"),
    "few-shot": Workload(10, FULL, rows=256, pairs="few-shot", setting="few-shot"),
    "llama": Workload(60, FULL, setting="llama"),
    "gemma": Workload(10, FULL, rows=64, setting="gemma"),
}
