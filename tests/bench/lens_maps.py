"""TransformerLens's patching maps, for the benchmarks that run in its environment."""

import contextlib
import tempfile
from typing import Any

import pandas
import torch

# CircuitKit must patch transformer_lens first. Importing it makes a folder of logs where the process runs.
with tempfile.TemporaryDirectory() as elsewhere, contextlib.chdir(elsewhere):
    import circuitkit  # noqa: F401
    from transformer_lens import patching

# Its function for each of our maps.
PATCHERS = {
    "residual": patching.get_act_patch_resid_pre,
    "attention": patching.get_act_patch_attn_out,
    "mlp": patching.get_act_patch_mlp_out,
    "heads": patching.get_act_patch_attn_head_out_all_pos,
    "heads-by-position": patching.get_act_patch_attn_head_out_by_pos,
    "queries": patching.get_act_patch_attn_head_q_all_pos,
    "keys": patching.get_act_patch_attn_head_k_all_pos,
    "values": patching.get_act_patch_attn_head_v_all_pos,
}


class LensMaps:
    """One batch of pairs, all of one length. A cell is its layer, then any position, then any head."""

    def __init__(self, model: Any, rows: list[dict[str, str]]) -> None:
        self.model = model
        clean, self.corrupted = (
            model.to_tokens([row[key] for row in rows]) for key in ("clean", "corrupted")
        )
        self.answers = torch.tensor(
            [[model.to_single_token(row[key]) for key in ("correct", "incorrect")] for row in rows]
        )
        self.cache = model.run_with_cache(clean, return_type=None)[1]

    def logit_diff(self, logits: torch.Tensor) -> torch.Tensor:
        correct, incorrect = logits[:, -1].gather(1, self.answers).unbind(1)
        return (correct - incorrect).mean()

    def raw(self, name: str, cells: list[tuple[int, ...]]) -> list[float]:
        """Each cell is one whole forward pass."""
        values = PATCHERS[name](
            self.model,
            self.corrupted,
            self.cache,
            self.logit_diff,
            index_axis_names=None,
            index_df=pandas.DataFrame(cells),
        )
        return list(values.tolist())
