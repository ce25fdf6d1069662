"""What compare_peers.py times."""

from collections.abc import Callable
from dataclasses import dataclass, field

from timing import Cost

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
    # Only auto-circuit is timed on ACDC and on training a mask.
    "training": Setting({"auto-circuit": (16, 16)}),
    # auto-circuit does not patch these families' grouped heads.
    "llama": Setting({"circuitkit": (4, 4)}, "llama-3.2-1b"),
    "gemma": Setting({"circuitkit": (4, 4)}, "gemma-2-2b", "bfloat16", tolerance=0.3),
    # TransformerLens tries every fourfold batch size up to its rows, and the best one counts.
    "maps": Setting({"transformer-lens": (128, 8)}),
    "llama-maps": Setting({"transformer-lens": (32, 2)}, "llama-3.2-1b"),
    # auto-circuit has no neurons.
    "neurons": Setting({"circuitkit": (16, 8)}),
    "llama-neurons": Setting({"circuitkit": (4, 4)}, "llama-3.2-1b"),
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
    # For a method that repeats a peer's stage: how many times a run of ours did so for each of its rows.
    repeats: Callable[[Cost], float] | None = None

    @property
    def estimated(self) -> bool:
        """Whether the job asks for more than the peers' timed stages do."""
        timed: tuple[Job, ...] = ({}, {"levels": "node"}, {"levels": "neuron"}, {"interventions": "zero"})
        return self.repeats is None and self.job not in timed


def passes(stage: str, circuits: int) -> dict[str, float]:
    """A timed stage is ten circuits. A peer needs at least one pass for each, and one for the fill."""
    return {stage: (circuits + 1) / 11}


def ten_sizes(intervention: str, aim: int = 10, rows: int = 128) -> Workload:
    """A peer's means cost it more than zeros, and its other fills as much as patching's."""
    stage = "edge:zero" if "zero" in intervention or "mean" in intervention else "edge:patching"
    return Workload(aim, {stage: 1}, {"interventions": intervention}, rows, stored_scores=True)


def tested_edges(cost: Cost) -> float:
    """The edges that acdc decided by a test. Tests that it threw away count only towards its time."""
    return float(cost.find(r"acdc: .* tested (\d+) of")[1][1])


def training_steps(method: str) -> Workload:
    rows, steps, batch = 64, 40, 16
    job = {"circuits": {"name": method, "steps": steps, "batch": batch}, "sizes": 300}
    return Workload(
        10, {"edge:step": 1}, job, rows, setting="training", repeats=lambda _: steps * batch / rows
    )


def four_maps(aim: int, rows: int, pairs: str = "swap", setting: str = "maps") -> Workload:
    job: Job = {"circuits": [], "maps": ["residual", "attention", "mlp", "heads"]}
    return Workload(aim, {"map:four": 1}, job, rows, pairs, setting)


def neurons(aim: int, rows: int, pairs: str = "swap", setting: str = "neurons") -> Workload:
    return Workload(
        aim, {"neuron:discover": 1, "neuron:patching": 1}, {"levels": "neuron"}, rows, pairs, setting
    )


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
    "acdc": Workload(
        40,
        {"edge:acdc": 1},
        {"circuits": {"name": "acdc", "tau": 0.0631}},
        rows=16,
        setting="training",
        repeats=tested_edges,
    ),
    **{method: training_steps(method) for method in ("edge-pruning", "mattr")},
    "bfloat16": Workload(10, FULL, setting="bfloat16"),
    "few-shot": Workload(10, FULL, rows=256, pairs="few-shot", setting="few-shot"),
    "llama": Workload(60, FULL, setting="llama"),
    "gemma": Workload(10, FULL, rows=64, setting="gemma"),
    "maps": four_maps(80, rows=256),
    "maps-abc": four_maps(10, rows=64, pairs="abc"),
    "maps-llama": four_maps(10, rows=8, setting="llama-maps"),
    "neurons": neurons(25, rows=256),
    "neurons-abc": neurons(10, rows=256, pairs="abc"),
    "neurons-llama": neurons(10, rows=64, setting="llama-neurons"),
}
